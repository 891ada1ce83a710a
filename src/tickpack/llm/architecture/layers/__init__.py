"""The kinds of layer. Each file has a kind and the functions that read it from a config."""
