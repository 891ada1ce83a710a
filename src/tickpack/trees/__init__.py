"""Extremely Randomized Trees."""
