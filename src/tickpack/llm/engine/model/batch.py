"""The tokens of one step, end to end with no padding."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Chunk(NamedTuple):
    """One sequence's share of a step."""

    tokens: Sequence[int]
    cached: int  # the tokens before these
    blocks: Sequence[int]
    samples: bool  # whether logits are wanted after the last token


class Batch(NamedTuple):
    tokens: Indices
    positions: Indices
    sequences: Indices  # each token's row in `pages`
    starts: Indices  # each sequence's first token, and then the number of tokens
    pages: Indices
    sampled: Indices  # the tokens that logits are wanted after


def flatten(chunks: Sequence[Chunk]) -> Batch:
    lengths = [len(chunk.tokens) for chunk in chunks]
    starts = np.cumsum([0, *lengths])
    sequences = np.repeat(np.arange(len(chunks)), lengths)
    shifts = np.array([chunk.cached for chunk in chunks]) - starts[:-1]
    pages = np.zeros((len(chunks), max(len(chunk.blocks) for chunk in chunks)), np.int64)
    for row, chunk in zip(pages, chunks, strict=True):
        row[: len(chunk.blocks)] = chunk.blocks
    tokens = np.fromiter(chain.from_iterable(chunk.tokens for chunk in chunks), np.int64)
    sampled = starts[1:][[chunk.samples for chunk in chunks]] - 1
    return Batch(tokens, np.arange(len(tokens)) + shifts[sequences], sequences, starts, pages, sampled)
