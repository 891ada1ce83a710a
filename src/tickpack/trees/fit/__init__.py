"""Fitting a forest, from checked arrays to flat trees. Nothing here imports scikit-learn."""
