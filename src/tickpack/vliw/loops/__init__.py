"""The loop level: which loops exist, and which values live in memory.

It turns a graph of whole arrays into a *nest*: a graph whose values are all short, whose long statements have become
`Repeat`s over tiles, and whose temporaries are buffers. docs/vliw-compiler.md shows one kernel at each level.
"""

from tickpack.vliw.loops.build import build_nest
from tickpack.vliw.loops.place import place_temporaries

__all__ = ["build_nest", "place_temporaries"]
