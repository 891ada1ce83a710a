"""Routed experts: each token passes through a few of many MLPs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work, collective
from tickpack.llm.architecture.layers.mlp import SharedExperts, mlp, up_width
from tickpack.llm.architecture.layout import Layout

EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")
SHARED_WIDTH = (
    "shared_expert_intermediate_size",
    "moe_shared_expert_intermediate_size",
    "shared_intermediate_size",
    "share_expert_dim",
)


@dataclass(frozen=True)
class Experts(Layer):
    module, kind = "mlp.experts", "routed experts"
    experts: int
    chosen: int  # for each token
    width: int
    gated: bool = True
    latent: int = 0  # if not 0, tokens are projected to this width for the experts, and back

    @property
    def shape(self) -> str:
        return f"{self.chosen} of {self.experts}, each {self.width:,} wide"

    @property
    def active_parameters(self) -> int:
        up, down, *_ = self.matrices(Layout())
        return self.parameters - (up.size + down.size) // self.experts * (self.experts - self.chosen)

    def matrices(self, layout: Layout) -> list[Matrix]:
        return self._matrices(layout, padding=(1, 1))

    def weight_bytes(self, layout: Layout) -> float:
        return self.stored_bytes(self._matrices(layout, self.formats[0].padding))

    def obstacle(self, layout: Layout) -> str | None:
        gpus, block = layout.gpus, self.formats[0].block
        if layout.enable_expert_parallel:
            return f"its {self.experts} experts cannot be split over {gpus} GPUs" if self.experts < gpus else None
        if gpus > 1 and self.width % (gpus * block):
            unit = f" in whole blocks of {block}" if block > 1 else ""
            return f"its experts' width of {self.width} cannot be split over {gpus} GPUs{unit}: try expert parallelism"
        return None

    def activations(self, layout: Layout) -> float:
        return 2 * self.hidden * layout.data_parallel_size

    def workspace(self, layout: Layout) -> float:
        up, *_ = self.matrices(layout)
        return layout.data_parallel_size * self.chosen * (up.outputs + up.inputs)

    def kernels(self, work: Work) -> Iterator[Call]:
        layout, tokens = work.layout, work.tokens
        yield Call("tokens", "norm", (tokens, 4 * self.hidden))
        yield from list(self.matmuls(work))[2:]  # the router and any projections
        up, down, *_ = self.matrices(layout)
        load = tokens * self.chosen / self.experts
        gated_width = (up.outputs + down.inputs) / 3  # of a gated expert with as many weights
        sizes = load, up.copies, up.inputs, gated_width, _owners(layout)
        yield Call("pooled tokens", f"{self.formats[0].name} experts", sizes)
        exchange = "gather-scatter" if layout.data_parallel_size > 1 else "all-reduce"
        yield from collective("pooled tokens", exchange, tokens * self.hidden, layout.gpus)

    def _matrices(self, layout: Layout, padding: tuple[int, int]) -> list[Matrix]:
        """The experts' two, named as the first expert's are; then the router and any projections."""
        copies, slices = ceil(self.experts / _owners(layout)), layout.gpus // _owners(layout)
        inputs, width = _round_up(self.latent or self.hidden, padding[0]), _round_up(self.width / slices, padding[1])
        matrices = [
            Matrix("0.up_proj", up_width(width, self.gated), inputs, copies),
            Matrix("0.down_proj", inputs, width, copies),
            Matrix(None, self.experts, self.hidden),
        ]
        return [*matrices, Matrix(None, self.latent, self.hidden, copies=2)] if self.latent else matrices


def _owners(layout: Layout) -> int:
    """Among how many GPUs whole experts are dealt out."""
    return layout.gpus if layout.enable_expert_parallel else 1


def _round_up(size: float, multiple: int) -> int:
    return ceil(size / multiple) * multiple


def experts(config: Config, index: int, gated: bool = True) -> list[Layer]:
    """Routed experts, and any shared ones."""
    count, chosen = config.size(*EXPERTS), config.size("num_experts_per_tok", "num_experts_per_token", "top_k_experts")
    if chosen > count:
        raise TickpackError(f"{config.source}: num_experts_per_tok is {chosen}, but there are only {count} experts")
    width = config.size("moe_intermediate_size", "intermediate_size")
    shared_by_count = config.count("n_shared_experts", "num_shared_experts") * width
    shared = config.count(*SHARED_WIDTH) or shared_by_count
    routed = Experts(config.hidden, count, chosen, width, gated, config.count("moe_latent_size"))
    return [routed, SharedExperts(config.hidden, shared, gated)] if shared else [routed]


def experts_or_mlp(config: Config, index: int) -> list[Layer]:
    """Each family has its own way to say which layers are dense."""
    is_listed = isinstance(config.values.get("moe_layer_freq"), list)
    is_sparse = [
        config.of_layer(index, "mlp_layer_types") != "dense",
        index >= config.count("first_k_dense_replace"),
        index not in (config.get(list, "mlp_only_layers") or []),
        index in (config.get(list, "moe_layers") or [index]),
        (index + 1) % (config.count("decoder_sparse_step", "interleave_moe_layer_step") or 1) == 0,
        config.of_layer(index, "moe_layer_freq") if is_listed else index % (config.count("moe_layer_freq") or 1) == 0,
    ]
    return experts(config, index) if all(is_sparse) else mlp(config, index)


def mlp_and_experts(config: Config, index: int) -> list[Layer]:
    """Gemma 4 keeps its MLP beside any experts."""
    if not config.flag("enable_moe_block"):
        return mlp(config, index)
    return [*experts(config, index), SharedExperts(config.hidden, config.size("intermediate_size"))]
