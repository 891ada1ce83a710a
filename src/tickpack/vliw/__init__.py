"""Compile a Python kernel for a VLIW SIMD machine, simulate it, and verify it."""
