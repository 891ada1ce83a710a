"""Schedule, simulate, plan and serve LLM inference requests."""
