"""scikit-learn's estimator protocol, over the grower and the flat forest."""
