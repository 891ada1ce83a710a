"""What layers keep of a sequence between steps."""

from dataclasses import dataclass

WINDOW_BYTES_A_COUNTED_BYTE = 64


@dataclass(frozen=True)
class Cache:
    """Bytes on one GPU."""

    token_bytes: float = 0  # kept for every token
    windows: tuple[tuple[int, float], ...] = ()  # kept for the latest tokens only: how many, and the bytes of each
    state_bytes: float = 0  # a recurrent state, whatever the length

    def __add__(self, other: "Cache") -> "Cache":
        return Cache(
            self.token_bytes + other.token_bytes, self.windows + other.windows, self.state_bytes + other.state_bytes
        )

    def __mul__(self, layers: int) -> "Cache":
        windows = tuple((window, layers * size) for window, size in self.windows)
        return Cache(layers * self.token_bytes, windows, layers * self.state_bytes)

    @property
    def window_token_bytes(self) -> float:
        return sum(size for _, size in self.windows)

    def up_to(self, tokens: int) -> "Cache":
        """For sequences of at most this length, in which a window as long is no window."""
        unbounded = sum(size for window, size in self.windows if window >= tokens)
        windows = tuple((window, size) for window, size in self.windows if window < tokens)
        return Cache(self.token_bytes + unbounded, windows, self.state_bytes)

    def block_bytes(self, block_size: int) -> float:
        """The unit that the scheduler counts in. It is never zero, even where every layer has a window."""
        return block_size * max(self.token_bytes, self.window_token_bytes / WINDOW_BYTES_A_COUNTED_BYTE, 1)

    def bounded_bytes(self, tokens: int, block_size: int = 0) -> float:
        """The windows and states of a sequence. In a paged cache, a window straddles one block more than it fills."""
        return self.state_bytes + sum(min(tokens, window + block_size) * size for window, size in self.windows)

    def sequence_bytes(self, tokens: int, block_size: int = 0) -> float:
        return tokens * self.token_bytes + self.bounded_bytes(tokens, block_size)
