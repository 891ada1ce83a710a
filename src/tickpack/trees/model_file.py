"""The model file: a signature, a JSON header, raw little-endian arrays and a checksum. docs/trees.md gives the layout.

The file holds no pointers. In breadth-first order a tree's shape follows from which of its nodes are leaves, so no
file can make a walk loop or leave its tree.
"""

import json
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, replacing
from tickpack.common.table_cells import NOTATIONS
from tickpack.trees.features import Features
from tickpack.trees.forest import Forest, own_targets
from tickpack.trees.nodes import MAX_NODES, NODE

SIGNATURE = b"tickpack forest\n"
FORMAT_VERSION = 2
# In version 1, columns have no notations, categories are coded by place, and leaves keep no targets.
VERSION_1_HEADER = {"notations": {}, "codes": {}, "leaf_targets": 0}
MAX_LEAF_TARGETS = 64
MAX_BYTES = 16_384 * MEGABYTE  # of the file, and of its values when unzipped
PREAMBLE = struct.Struct(f"<{len(SIGNATURE)}sII")  # signature, version, length of the header
CHECKSUM = struct.Struct("<I")


def save(forest: Forest, path: Path) -> None:
    is_leaf = forest.is_leaf
    is_split = ~is_leaf
    leaf_values = forest.value_index[is_leaf]
    is_used = np.bincount(leaf_values, minlength=len(forest.values)) > 0
    targets = forest.leaf_targets if forest.leaf_targets.size else own_targets(len(forest.values), 0)
    is_mixed = is_used & (targets != own_targets(len(targets), 1)).any(axis=1)
    is_used[targets[is_mixed]] = True
    new_index = (is_used.cumsum() - 1).astype(_index_type(int(is_used.sum())))
    header = {
        "trees": forest.n_trees,
        "nodes": len(forest.nodes),
        "values": [int(is_used.sum()), forest.values.shape[1]],
        "features": forest.n_features,
        "names": forest.features.names,
        "categories": forest.features.categories,
        "times": forest.features.times,
        "notations": forest.features.notations,
        "codes": forest.features.codes,
        "leaf_targets": targets.shape[1],
        "classes": [_describe_labels(labels) for labels in forest.classes],
        "target": forest.target_name,
    }
    text = json.dumps(header).encode()
    parts = [
        PREAMBLE.pack(SIGNATURE, FORMAT_VERSION, len(text)),
        text,
        forest.roots.astype("<u8").tobytes(),
        np.packbits(is_split).tobytes(),
        np.packbits(forest.missing_right[is_split]).tobytes(),
        forest.feature[is_split].astype(_index_type(forest.n_features)).tobytes(),
        forest.threshold[is_split].astype("<f8", copy=False).tobytes(),
        new_index[leaf_values].tobytes(),
        np.packbits(is_mixed[is_used]).tobytes() if targets.size else b"",
        new_index[targets[is_mixed]].tobytes(),
        zlib.compress(forest.values[is_used].astype("<f8", copy=False).tobytes(), level=1),
    ]
    checksum = 0
    with replacing(path) as temporary, temporary.open("wb") as stream:
        for part in parts:
            stream.write(part)
            checksum = zlib.crc32(part, checksum)
        stream.write(CHECKSUM.pack(checksum))


def load(path: Path) -> Forest:
    with path.open("rb") as stream:
        preamble = stream.read(PREAMBLE.size)
        if len(preamble) < PREAMBLE.size or not preamble.startswith(SIGNATURE):
            raise TickpackError(f"{path} is not a tickpack forest")
        if path.stat().st_size > MAX_BYTES:
            raise TickpackError(f"{path} is larger than the limit of {MAX_BYTES // MEGABYTE:,} MB for a forest")
        content = stream.read()
    _, version, header_length = PREAMBLE.unpack(preamble)
    if not 1 <= version <= FORMAT_VERSION:
        raise TickpackError(f"{path} has format version {version}, but this tickpack reads 1 to {FORMAT_VERSION}")
    try:
        body, checksum = memoryview(content)[: -CHECKSUM.size], content[-CHECKSUM.size :]
        _require(CHECKSUM.pack(zlib.crc32(body, zlib.crc32(preamble))) == checksum, "its checksum is wrong")
        header = json.loads(content[:header_length]) | (VERSION_1_HEADER if version == 1 else {})
        return _parse(header, _Reader(body[header_length:]))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        raise TickpackError(f"{path} is damaged: {error}") from None


class _Reader:
    def __init__(self, content: memoryview) -> None:
        self.rest = content

    def array(self, dtype: Any, count: int) -> NDArray[Any]:
        size = count * np.dtype(dtype).itemsize
        _require(0 <= size <= len(self.rest), "it is cut short")
        array, self.rest = np.frombuffer(self.rest[:size], dtype), self.rest[size:]
        return array

    def bits(self, count: int) -> NDArray[np.bool_]:
        return np.unpackbits(self.array(np.uint8, -(-count // 8)), count=count).view(np.bool_)


def _parse(header: dict[str, Any], reader: _Reader) -> Forest:
    n_trees, n_nodes, n_features = header["trees"], header["nodes"], header["features"]
    n_values, width = header["values"]
    counts = n_trees, n_nodes, n_features, n_values, width
    _require(all(type(count) is int and 0 < count <= MAX_NODES for count in counts), "a count is out of range")
    roots, is_split = reader.array("<u8", n_trees).astype(np.int64), reader.bits(n_nodes)
    splits = np.flatnonzero(is_split)
    nodes = np.zeros(n_nodes, NODE)
    missing_right, value_index = np.zeros(n_nodes, np.bool_), np.zeros(n_nodes, np.uint32)
    nodes["threshold"] = np.inf
    nodes["jump"][splits] = _jumps(roots, splits, n_nodes)
    missing_right[splits] = reader.bits(len(splits))
    nodes["feature"][splits] = feature = reader.array(_index_type(n_features), len(splits))
    nodes["threshold"][splits] = threshold = reader.array("<f8", len(splits))
    value_index[np.flatnonzero(~is_split)] = reader.array(_index_type(n_values), n_nodes - len(splits))
    _require(feature.max(initial=0) < n_features and value_index.max() < n_values, "an index is out of range")
    per_leaf = header["leaf_targets"]
    _require(type(per_leaf) is int and 0 <= per_leaf <= MAX_LEAF_TARGETS, "a count is out of range")
    _require(n_values <= n_nodes * (1 + per_leaf) and 8 * n_values * width <= MAX_BYTES, "it claims too many values")
    mixed = np.flatnonzero(reader.bits(n_values if per_leaf else 0))
    targets = own_targets(n_values, per_leaf)
    targets[mixed] = reader.array(_index_type(n_values), len(mixed) * per_leaf).reshape(len(mixed), per_leaf)
    _require(targets.max(initial=0) < n_values, "an index is out of range")
    unzipped = zlib.decompressobj().decompress(reader.rest, 8 * n_values * width + 1)
    values = np.frombuffer(unzipped, "<f8").astype(np.float64).reshape(n_values, width)
    _require(np.isfinite(threshold).all() and np.isfinite(values).all(), "a number is not finite")
    classes = tuple(map(_restore_labels, header["classes"]))
    _require(not classes or sum(map(len, classes)) == width, "its classes do not match its values")
    _require(isinstance(header["target"], str | None), "its target's name is not text")
    features = _features(header)
    return Forest(nodes, missing_right, value_index, roots, values, features, classes, header["target"], targets)


def _jumps(roots: NDArray[np.int64], splits: NDArray[np.int64], n_nodes: int) -> NDArray[np.int64]:
    """A tree's k-th split has its children at places 2k + 1 and 2k + 2."""
    edges = np.append(roots, n_nodes)
    _require(roots[0] == 0 and (edges[:-1] < edges[1:]).all(), "its trees are out of order")
    splits_per_tree = np.diff(np.searchsorted(splits, edges))
    _require((np.diff(edges) == 2 * splits_per_tree + 1).all(), "a tree has the wrong number of leaves")
    jumps = 2 * np.arange(len(splits)) + np.repeat(np.arange(1, len(roots) + 1), splits_per_tree) - splits
    _require((jumps > 0).all(), "a node has no parent")
    return jumps


def _features(header: dict[str, Any]) -> Features:
    count, names = header["features"], header["names"] and tuple(header["names"])
    categories = {int(index): tuple(listed) for index, listed in header["categories"].items()}
    texts = [*(names or ()), *(name for listed in categories.values() for name in listed)]
    _require(names is None or len(names) == count, "it names the wrong number of features")
    _require(all(isinstance(text, str) for text in texts), "a name is not text")
    _require(all(0 <= index < count for index in (*categories, *header["times"])), "a feature is out of range")
    notations = {int(index): notation for index, notation in header["notations"].items()}
    codes = {int(index): tuple(map(float, listed)) for index, listed in header["codes"].items()}
    features = Features(count, names, categories, tuple(header["times"]), notations, codes)
    for index, notation in notations.items():
        _require(notation in NOTATIONS[features.kind(index)], "a notation is unknown")
    for index, listed in codes.items():
        _require(len(listed) == len(categories[index]) and np.isfinite(listed).all(), "its codes do not match")
    return features


def _describe_labels(labels: NDArray[Any]) -> dict[str, Any]:
    items = labels.astype(str) if labels.dtype.kind in "SM" else labels
    listed = [label.item() if isinstance(label, np.generic) else label for label in items.tolist()]
    if not all(isinstance(label, str | int | float) for label in listed):
        raise TickpackError("a model file can hold only classes that are text, numbers or dates")
    return {"dtype": labels.dtype.str[:2] if labels.dtype.kind in "US" else labels.dtype.str, "labels": listed}


def _restore_labels(described: dict[str, Any]) -> NDArray[Any]:
    dtype = np.dtype(described["dtype"])
    _require(dtype.kind in "biufUSOM" and dtype.itemsize <= 8, "its classes have an unknown type")
    labels = np.array(described["labels"], dtype)
    _require(labels.ndim == 1 and len(labels) > 0, "its classes are not a list")
    return labels


def _index_type(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(count - 1).newbyteorder("<")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
