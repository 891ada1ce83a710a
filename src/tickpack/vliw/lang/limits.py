"""How large a kernel may be."""

MAX_MEMORY_WORDS = 1 << 24
MAX_VALUE_WORDS = 1 << 26
MAX_TRACED_OPERATIONS = 100_000
MAX_REPEATS = 1 << 24
MAX_SORT_WORDS = 64
MOST_SETTLING_ITERATIONS = 8
"""After which the shapes and types of a loop's state must have stopped changing."""
MAX_EAGER_ITERATIONS = 100_000
"""Of one `while_loop` in eager mode; or four for each word of the buffers, if that is more."""
