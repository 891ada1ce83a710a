"""A thin real engine: the scheduler, driving a Llama- or Qwen-style model."""

from tickpack.common.errors import require_extra

require_extra("engine", "torch", "transformers", "psutil", "starlette", "uvicorn", "prometheus_client")

from tickpack.llm.engine.core import Engine  # noqa: E402
from tickpack.llm.engine.generation import Delta, Generation  # noqa: E402
from tickpack.llm.engine.sampling import Sampling  # noqa: E402

__all__ = ["Delta", "Engine", "Generation", "Sampling"]
