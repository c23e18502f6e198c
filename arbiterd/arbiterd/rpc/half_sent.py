"""Bounds the memory that unfinished request lines take, over all connections."""

from typing import Protocol

from arbiter_protocol import limits


class Holder(Protocol):
    def drop_half_sent(self) -> None: ...


class HalfSent:
    def __init__(self) -> None:
        self._sizes: dict[Holder, int] = {}  # Longest silent first.
        self._total = 0

    def note(self, holder: Holder, size: int) -> None:
        """The longest silent give way, so that stuck clients cannot keep large requests out."""
        self._total += size - self._sizes.pop(holder, 0)
        if size:
            self._sizes[holder] = size
        while self._total > limits.HALF_SENT_BYTES:
            silent = next(iter(self._sizes))
            self._total -= self._sizes.pop(silent)
            silent.drop_half_sent()
