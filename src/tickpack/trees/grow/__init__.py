"""Growing trees. A node's candidate features are scored eight at a time, one in each SIMD lane."""
