"""The forward pass of the Llama family over a flat batch and a paged KV cache."""
