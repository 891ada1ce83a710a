"""Solutions to the tree-hash task. Its copyright notice does not permit publishing them, so nothing imports this."""
