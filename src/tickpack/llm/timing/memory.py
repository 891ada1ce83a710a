"""Where a GPU's memory goes. The constants come from vLLM's start-up logs on H100s: see benchmarks/llm_memory.py."""

from dataclasses import dataclass

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.layers.ends import Encoder
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.scheduler import Settings
from tickpack.llm.timing.compose import LARGEST_CUDA_GRAPH
from tickpack.llm.timing.gpus import Gpu

GIB = 1 << 30
USUAL_UTILIZATION = 0.9
SAMPLER_BYTES_PER_LOGIT = 14  # logits in 16 and 32 bits, probabilities and noise
SMALL_BUFFERS = 0.12 * GIB
NON_TORCH, NON_TORCH_WHEN_SPLIT = 0.26 * GIB, 2.2 * GIB  # CUDA's libraries, and NCCL's buffers
GRAPH_POOL, GRAPH_BYTES_A_LAYER = 0.25 * GIB, 0.19e6  # shared by all CUDA graphs, and each one's own
EXPERT_GRAPH_FACTOR = 1.8
ENCODER_BUFFERS = 0.3 * GIB  # the trial step's images


@dataclass(frozen=True)
class Memory:
    """Bytes on each GPU."""

    allowed: float
    weights: float
    activations: float
    non_torch: float
    cuda_graphs: float

    @property
    def kv_cache(self) -> float:
        """What is left, which is negative if even the rest does not fit."""
        return self.allowed - self.weights - self.activations - self.non_torch - self.cuda_graphs


def memory(model: Model, gpu: Gpu, layout: Layout, utilization: float, settings: Settings) -> Memory:
    """vLLM sets aside what a trial step of the whole budget takes at its peak, in the layers or in the sampler."""
    if not 0 < utilization <= 1:
        raise TickpackError(f"gpu_memory_utilization must be above 0 and at most 1, not {utilization}")
    model.check(layout)
    tokens = settings.max_num_batched_tokens
    sequences = min(settings.max_num_seqs, tokens)
    layers = [layer for layer, _ in model.layers]
    forward = 2 * tokens * (4 * model.hidden + max(layer.activations(layout) for layer in layers))
    sampling = sequences * model.vocabulary * SAMPLER_BYTES_PER_LOGIT + 2 * tokens * model.hidden + SMALL_BUFFERS
    workspace = 2 * tokens * max(layer.workspace(layout) for layer in layers)
    graphs = _graph_sizes(min(2 * sequences, tokens)) + _graph_sizes(sequences)  # of mixed steps, and of decodes
    graphs *= EXPERT_GRAPH_FACTOR if model.has_experts else 1
    workspace += ENCODER_BUFFERS if any(isinstance(layer, Encoder) for layer in layers) else 0
    is_alone = (layout.gpus if model.has_experts else layout.tensor_parallel_size) == 1
    return Memory(
        allowed=gpu.memory_gib * GIB * utilization,
        weights=model.weight_bytes(layout),
        activations=max(forward, sampling) + workspace,
        non_torch=NON_TORCH if is_alone else NON_TORCH_WHEN_SPLIT,
        cuda_graphs=GRAPH_POOL + GRAPH_BYTES_A_LAYER * graphs * model.depth,
    )


def _graph_sizes(most_tokens: int) -> float:
    """How many sizes of step vLLM records: three small ones, every 8 tokens up to 256, and then every 16."""
    tokens = min(most_tokens, LARGEST_CUDA_GRAPH)
    return 3 + min(tokens, 256) // 8 + max(tokens - 256, 0) // 16
