"""What comes before and after the decoder's layers."""

from collections.abc import Iterator
from dataclasses import dataclass

from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work, collective
from tickpack.llm.architecture.layout import Layout

GATED_ENCODERS = ("pixtral", "gemma4_vision")
MERGED_PATCHES = 4  # most projectors join 2 by 2 patches into a token


@dataclass(frozen=True)
class Embedding(Layer):
    module, kind = "embed_tokens", "embedding"
    vocabulary: int

    @property
    def shape(self) -> str:
        return f"{self.vocabulary:,} tokens"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [Matrix(None, layout.share(self.vocabulary), self.hidden)]

    def activations(self, layout: Layout) -> float:
        return 0

    def kernels(self, work: Work) -> Iterator[Call]:
        yield Call("tokens", "norm", (work.tokens, 2 * self.hidden))
        yield from collective("tokens", "all-reduce", work.tokens * self.hidden, work.layout.tensor_parallel_size)


@dataclass(frozen=True)
class OutputHead(Embedding):
    module, kind = "lm_head", "output head"
    is_embedding: bool = False  # one matrix serves as both

    @property
    def shape(self) -> str:
        return f"{super().shape}, tied to the embedding" if self.is_embedding else super().shape

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [Matrix("weight", layout.share(self.vocabulary), self.hidden)]

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from self.matmuls(work, "sequences")
        yield Call("sequences", "sampler", (work.tokens, self.vocabulary))
        logits, gpus = work.tokens * self.vocabulary, work.layout.tensor_parallel_size
        yield from collective("sequences", "all-reduce", logits, gpus, times=0.5)  # gathering is half of one


@dataclass(frozen=True)
class Encoder(Layer):
    """A transformer for images or sound, roughly. It takes memory, but text never runs it."""

    module = "encoder"
    medium: str
    depth: int
    width: int
    mlp_values: int  # in all the matrices of an MLP, for each value of its input
    projectors: int

    @property
    def kind(self) -> str:
        return f"{self.medium} encoder"

    @property
    def shape(self) -> str:
        return f"{self.depth} layers, {self.width:,} wide"

    @property
    def active_parameters(self) -> int:
        return 0

    def matrices(self, layout: Layout) -> list[Matrix]:
        merged = MERGED_PATCHES * self.width
        return [
            Matrix(None, layout.share(4 * self.width + self.mlp_values), self.width, self.depth),
            Matrix(None, layout.share(merged + self.hidden), merged, self.projectors),
        ]

    def kernels(self, work: Work) -> Iterator[Call]:
        return iter(())


def vocabulary_layers(config: Config, is_tied: bool) -> tuple[list[Layer], list[Layer]]:
    """Those before the decoder and those after it."""
    sizes = config.hidden, config.size("vocab_size")
    return [] if is_tied else [Embedding(*sizes)], [OutputHead(*sizes, is_embedding=is_tied)]


def encoders(config: Config, hidden: int) -> Iterator[Layer]:
    for medium in ("vision", "audio"):
        own = config.section(f"{medium}_config")
        depth = own.count("depth", "num_hidden_layers", "vt_num_hidden_layers", "encoder_layers")
        width = own.count("embed_dim", "hidden_size", "vt_hidden_size", "d_model")
        inner = own.count("intermediate_size", "vt_intermediate_size", "encoder_ffn_dim") or 4 * width
        is_gated = own.word("hidden_act") == "silu" or own.word("model_type") in GATED_ENCODERS
        projectors = 1 + len(own.get(list, "deepstack_visual_indexes") or [])
        if depth and width:
            yield Encoder(hidden, medium, depth, width, (3 if is_gated else 2) * inner, projectors)
