"""Causal attention straight from the paged cache, for prefills and decodes alike.

`keys` is [block, KV head, dimension, token] and `values` is [block, KV head, token, dimension], so both products
read whole rows. A query row is one token's head; the rows that share a KV head are adjacent.
"""

from typing import Any

import numpy as np

from tickpack.llm.engine.model.cpu.scalars import compiled, exp, inlined, inverse_rms, put
from tickpack.llm.engine.model.cpu.team import loop_body, share
from tickpack.llm.engine.model.cpu.tile import LANES, PANEL, VECTORS, multiply_add


@compiled
def rotate_and_cache(board: Any, operands: Any, qkv: Any, rotation: Any, norms: Any, epsilon: np.float32) -> None:
    """Fill `operands`, the queries, keys and values, from `qkv`, which is [token, head, dimension].

    `rotation` is each token's block and offset, cosines and sines. `norms` is empty, or those of queries and keys.
    """
    share(board, _cache_token((operands, qkv, rotation, norms, epsilon)), len(qkv), 8)


@compiled
def attend(board: Any, out: Any, operands: Any, layout: Any, scratch: Any) -> None:
    """Fill `out`, which is [token, head, dimension].

    `layout` is the tiles, page tables and positions; a tile is a sequence and a range of its query rows.
    `scratch` is each thread's room for a tile's scores, sums and totals.
    """
    share(board, _attend_tile((out, operands, layout, scratch)), len(operands[0]) * len(layout[0]), 1)


@loop_body
def _cache_token(token: int, thread: int, arguments: Any) -> None:
    (queries, keys, values), qkv, (places, cos, sin), norms, epsilon = arguments
    kv_heads, width = keys.shape[1:3]
    heads = qkv.shape[1] - 2 * kv_heads
    group, scale = heads // kv_heads, np.float32(width**-0.5)
    block, offset = places[token, 0], places[token, 1]
    for head in range(heads + kv_heads):
        if len(norms):
            _normalise(qkv[token, head], norms[int(head >= heads)], epsilon)
        _rotate(qkv[token, head], cos[token], sin[token])
    for head in range(heads):
        source, query = qkv[token, head], queries[head // group, token * group + head % group]
        for index in range(width):
            query[index] = source[index] * scale
    for head in range(kv_heads):
        for index in range(width):
            put(keys, (block, head, index, offset), qkv[token, heads + head, index])
        for index in range(width):
            put(values, (block, head, offset, index), qkv[token, heads + kv_heads + head, index])


@loop_body
def _attend_tile(item: int, thread: int, arguments: Any) -> None:
    out, (queries, keys, values), (tiles, pages, positions), scratch = arguments
    group = out.shape[1] // len(queries)
    head, tile = divmod(item, len(tiles))
    blocks, top, bottom = pages[tiles[tile, 0]], tiles[tile, 1], tiles[tile, 2]
    scores, sums, totals = scratch[0][thread, : bottom - top], scratch[1][thread, : bottom - top], scratch[2][thread]
    context = positions[(bottom - 1) // group] + 1
    _score(scores, queries[head, top:bottom], keys[:, head], blocks, context)
    for row in range(bottom - top):
        totals[row] = _exponentiate(scores[row], positions[(top + row) // group] + 1, context)
    _mix(sums, scores, values[:, head], blocks, context)
    for row in range(bottom - top):
        token, member = divmod(top + row, group)
        target, source, scale = out[token, head * group + member], sums[row], np.float32(1) / totals[row]
        for index in range(len(source)):
            put(target, index, source[index] * scale)


@inlined
def _normalise(head: Any, weight: Any, epsilon: np.float32) -> None:
    scale = inverse_rms(head, epsilon)
    for index in range(len(head)):
        head[index] *= scale * weight[index]


@inlined
def _rotate(head: Any, cos: Any, sin: Any) -> None:
    firsts, seconds = head[: len(cos)], head[len(cos) :]
    for index in range(len(cos)):
        first, second = firsts[index], seconds[index]
        firsts[index] = first * cos[index] - second * sin[index]
        seconds[index] = second * cos[index] + first * sin[index]


@inlined
def _score(scores: Any, queries: Any, keys: Any, blocks: Any, context: int) -> None:
    block_size = keys.shape[2]
    last = (context - 1) // block_size
    for page in range(last + 1):
        # The prefetch runs on past the next block's keys, into its values.
        block, upcoming = keys[blocks[page]], keys[blocks[min(page + 1, last)]].ctypes.data
        for left in range(0, block_size, LANES):
            start = page * block_size + left
            multiply_add(scores[:, start : start + LANES], queries, block[:, left:], 1, False, upcoming)


@inlined
def _exponentiate(scores: Any, visible: int, context: int) -> np.float32:
    """The numerators of softmax, in place, and their sum."""
    # Floats compare as integers once the negative ones are flipped, and LLVM vectorises only that kind of maximum.
    bits, highest = scores.view(np.int32), np.int32(-(2**31))
    for index in range(visible):
        highest = max(highest, _flip_if_negative(bits[index]))
    peak, total = np.int32(_flip_if_negative(highest)).view(np.float32), np.float32(0)
    for index in range(visible):
        scores[index] = exp(scores[index] - peak)
        total += scores[index]
    for index in range(visible, context):
        scores[index] = 0
    return total


@inlined
def _flip_if_negative(bits: np.int32) -> np.int32:
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@inlined
def _mix(sums: Any, weights: Any, values: Any, blocks: Any, context: int) -> None:
    block_size, width = values.shape[1:]
    for page in range(-(-context // block_size)):
        block, start = values[blocks[page]], page * block_size
        part = weights[:, start : min(start + block_size, context)]
        for left in range(0, width, PANEL):
            multiply_add(sums[:, left : left + PANEL], part, block[:, left:], VECTORS, page > 0, block.ctypes.data)
