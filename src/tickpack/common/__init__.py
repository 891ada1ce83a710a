"""Plumbing that the three parts share."""
