"""The forward pass's kernels for a CPU, in Numba."""
