"""The steps that treat each token alone."""

from typing import Any

import numpy as np

from tickpack.llm.engine.model.cpu.scalars import compiled, exp, inverse_rms, put
from tickpack.llm.engine.model.cpu.team import loop_body, share
from tickpack.llm.engine.model.cpu.tile import CACHE_LINE, PANEL, ROWS, VECTORS, multiply_add

BAND = 24 * ROWS  # the most rows of a product in one item of work
TOKENS_A_CLAIM = 8


@compiled
def linear(board: Any, out: Any, inputs: Any, panels: Any, keep: bool, threads: int) -> None:
    """`panels` is the matrix cut into PANEL columns at a time."""
    bands = -(-len(inputs) // BAND)
    share(board, _linear_band((out, inputs, panels, keep, bands, threads)), len(panels) * bands, 1)


@compiled
def norm(board: Any, out: Any, hidden: Any, weight: Any, epsilon: np.float32) -> None:
    share(board, _norm_token((out, hidden, weight, epsilon)), len(out), TOKENS_A_CLAIM)


@compiled
def gate(board: Any, out: Any, gate_up: Any) -> None:
    share(board, _gate_token((out, gate_up)), len(out), TOKENS_A_CLAIM)


@loop_body
def _linear_band(item: int, thread: int, arguments: Any) -> None:
    out, inputs, panels, keep, bands, threads = arguments
    column, band = divmod(item, bands)
    panel, tiles = panels[column], -(-len(inputs) // ROWS)
    # Each tile fetches a share of the panel that this thread is likely to claim next, so memory and sums overlap.
    upcoming = panels.ctypes.data + np.uintp((item + threads) // bands * panel.nbytes)
    for tile in range(band * tiles // bands, (band + 1) * tiles // bands):
        rows, offset = slice(tile * ROWS, (tile + 1) * ROWS), tile * len(panel) * CACHE_LINE % panel.nbytes
        target = out[rows, column * PANEL : (column + 1) * PANEL]
        multiply_add(target, inputs[rows], panel, VECTORS, keep, upcoming + np.uintp(offset))


@loop_body
def _norm_token(token: int, thread: int, arguments: Any) -> None:
    out, hidden, weight, epsilon = arguments
    row, target = hidden[token], out[token]
    scale = inverse_rms(row, epsilon)
    for index in range(len(row)):
        put(target, index, row[index] * scale * weight[index])


@loop_body
def _gate_token(token: int, thread: int, arguments: Any) -> None:
    out, gate_up = arguments
    width = out.shape[1]
    gates, ups, target = gate_up[token, :width], gate_up[token, width:], out[token]
    for index in range(width):
        put(target, index, gates[index] * ups[index] / (np.float32(1) + exp(-gates[index])))
