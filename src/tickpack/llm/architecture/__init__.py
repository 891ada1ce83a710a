"""What a model is made of: a checkpoint's config becomes a list of layers, each with weights, a cache and kernels."""
