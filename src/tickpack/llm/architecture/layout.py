"""How one replica of a model is spread over GPUs."""

from dataclasses import dataclass

from tickpack.llm.scheduler.settings import check_count

GPUS_A_NODE = 8
MOST_GPUS = 64  # in a replica


@dataclass(frozen=True, order=True)
class Layout:
    """The fields are vLLM's flags.

    Each data-parallel rank serves its own requests, with its own KV cache and a copy of all but the routed experts,
    split over its tensor-parallel GPUs. The experts are shared by all the GPUs: each has a slice of every expert, or
    with expert parallelism, some whole experts.
    """

    tensor_parallel_size: int = 1
    data_parallel_size: int = 1
    enable_expert_parallel: bool = False

    def __post_init__(self) -> None:
        check_count("tensor_parallel_size", self.tensor_parallel_size, 1, MOST_GPUS)
        check_count("data_parallel_size", self.data_parallel_size, 1, MOST_GPUS // self.tensor_parallel_size)

    @property
    def gpus(self) -> int:
        return self.tensor_parallel_size * self.data_parallel_size

    @property
    def is_plain(self) -> bool:
        """One node and one scheduler: the simplest kind to run, and the only one that step times are fitted to."""
        return self.data_parallel_size == 1 and self.gpus <= GPUS_A_NODE

    def share(self, size: int) -> int:
        """One GPU's part of a tensor-parallel dimension. Heads are copied where they are too few."""
        return -(-size // self.tensor_parallel_size)

    def __str__(self) -> str:
        """As in `tensor parallel 4, data parallel 2, expert parallel`."""
        sizes = {"tensor": self.tensor_parallel_size, "data": self.data_parallel_size}
        parts = [f"{kind} parallel {size}" for kind, size in sizes.items() if size > 1]
        if self.enable_expert_parallel:
            parts.append("expert parallel")
        return ", ".join(parts) or "one GPU"
