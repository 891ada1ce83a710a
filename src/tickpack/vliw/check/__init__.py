"""Checks that do not trust the compiler."""
