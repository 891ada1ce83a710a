"""An OpenAI-compatible HTTP endpoint in front of the engine."""
