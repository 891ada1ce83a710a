"""The scheduler's settings, under vLLM's names."""

from dataclasses import dataclass
from numbers import Integral

from tickpack.common.errors import TickpackError

MAX_TOKENS = 1 << 30
RANGES = {
    "num_blocks": (2, 1 << 24),
    "block_size": (1, 1 << 12),
    "max_num_batched_tokens": (1, MAX_TOKENS),
    "max_num_seqs": (1, MAX_TOKENS),
    "max_model_len": (2, MAX_TOKENS),
    "long_prefill_token_threshold": (0, MAX_TOKENS),
}


def check_count(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or not least <= int(value) <= most:
        raise TickpackError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


@dataclass(frozen=True, slots=True)
class Settings:
    num_blocks: int = 65_536
    block_size: int = 16
    max_num_batched_tokens: int = 8192
    max_num_seqs: int = 1024
    max_model_len: int = 131_072
    enable_prefix_caching: bool = True
    enable_chunked_prefill: bool = True
    long_prefill_token_threshold: int = 0
    scheduler_reserve_full_isl: bool = True
    watermark: float = 0.0

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            check_count(name, getattr(self, name), least, most)
        if not 0 <= self.watermark < 1:
            raise TickpackError(f"watermark must be at least 0 and below 1, not {self.watermark!r}")

    @property
    def cache_tokens(self) -> int:
        """What the KV cache holds. Block 0 is reserved, as in vLLM."""
        return (self.num_blocks - 1) * self.block_size

    @property
    def longest_sequence(self) -> int:
        """The most tokens that one request can reach. Its last token needs no place in the cache."""
        return min(self.max_model_len, self.cache_tokens + 1)

    def refusal(self, prompt_tokens: int, output_tokens: int = 1) -> str | None:
        """Why a request of this size can never be served, if it cannot."""
        if prompt_tokens + output_tokens > self.max_model_len:
            return f"longer than max_model_len ({self.max_model_len:,} tokens)"
        if prompt_tokens + output_tokens > self.cache_tokens + 1:
            return f"larger than the KV cache ({self.cache_tokens:,} tokens)"
        if not self.enable_chunked_prefill and prompt_tokens > self.max_num_batched_tokens:
            return f"longer than max_num_batched_tokens ({self.max_num_batched_tokens:,}), with chunked prefill off"
        return None
