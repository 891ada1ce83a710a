"""Twenty kernels written from their definitions, each with an oracle, and its work counted before it was compiled."""

from held_out import ciphers, hashes, images, sorts, tables, transforms  # noqa: F401
from held_out.counts import CASES

__all__ = ["CASES"]
