"""From the whole-array graph to bundles: lowering, ordering, scheduling, allocation and emission."""
