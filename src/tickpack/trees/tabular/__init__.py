"""Forests on users' tables: what `tickpack trees` does."""
