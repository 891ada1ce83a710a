"""Passes over the whole-array graph."""
