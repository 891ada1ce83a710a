"""What the scheduler knows of a request's text: its length, and keys that say which blocks it shares."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence

from tickpack.llm.scheduler.settings import MAX_TOKENS


class Prompt:
    """A length. Prompts that have `keys[i]` in common agree as far as both `ends[i]` reach; the rest is private.

    An end past the length takes in the output, which others find once the request has left. The keys and values of the
    first `supplied` tokens come from outside the scheduler, so they take blocks but no time.
    """

    __slots__ = ("ends", "keys", "length", "shared_tokens", "supplied")

    def __init__(self, length: int, keys: Sequence[Hashable] = (), ends: Sequence[int] = (), supplied: int = 0) -> None:
        self.length = length
        self.keys = keys
        self.ends = ends
        self.shared_tokens = min(ends[-1], length) if ends else 0  # published as soon as they are scheduled
        self.supplied = supplied if supplied < length else length - 1

    def span(self, block: int, block_size: int) -> tuple[Hashable | None, int]:
        """The key of this block (None if it is private), and the first later block with another key."""
        end = (block + 1) * block_size
        if not self.ends or end > self.ends[-1]:
            return None, MAX_TOKENS
        index = bisect_left(self.ends, end)
        return self.keys[index], self.ends[index] // block_size


class TokenPrompt(Prompt):
    """Real tokens. The driver appends each generated token to `token_ids`, so that outputs are cached too."""

    __slots__ = ("_digests", "token_ids")

    def __init__(self, token_ids: Iterable[int]) -> None:
        self.token_ids = list(token_ids)
        super().__init__(len(self.token_ids))
        self.shared_tokens = MAX_TOKENS
        self._digests = [b""]

    def span(self, block: int, block_size: int) -> tuple[Hashable | None, int]:
        for missing in range(len(self._digests) - 1, block + 1):
            tokens = array("q", self.token_ids[missing * block_size : (missing + 1) * block_size])
            if len(tokens) < block_size:
                raise RuntimeError("a generated token was not appended to TokenPrompt.token_ids")
            # A collision would serve one user's cache to another, so the hash is cryptographic.
            self._digests.append(hashlib.sha256(self._digests[-1] + tokens.tobytes()).digest())
        return self._digests[block + 1], block + 1
