"""The lower layer of the language: explicit vectors, windows, loads and table layouts."""

from tickpack.vliw.expert.assembler import Assembler, Reach
from tickpack.vliw.expert.kernels import HandLaidKernel, lays_out
from tickpack.vliw.expert.records import Records
from tickpack.vliw.expert.tables import Table
from tickpack.vliw.expert.words import Words
from tickpack.vliw.ir.graph import Buffer

__all__ = ["Assembler", "Buffer", "HandLaidKernel", "Reach", "Records", "Table", "Words", "lays_out"]
