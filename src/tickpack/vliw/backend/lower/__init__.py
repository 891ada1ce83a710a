"""From the whole-array graph to word-level code: plan the loops, find the words needed, and make them."""
