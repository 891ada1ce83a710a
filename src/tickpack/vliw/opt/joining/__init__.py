"""Turn many short, alike computations into operations on arrays."""
