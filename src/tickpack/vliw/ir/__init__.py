"""The two levels of IR: the whole-array graph, and the word-level code that it is lowered to."""
