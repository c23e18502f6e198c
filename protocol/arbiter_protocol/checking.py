"""Builds params from values that nobody has checked, with the validation that the socket applies."""

from typing import TypeVar

import msgspec

from arbiter_protocol.errors import invalid

S = TypeVar("S")


def convert(kind: type[S], given: object, *, strict: bool = True) -> S:
    """Without `strict`, text may stand for a number."""
    try:
        return msgspec.convert(given, kind, strict=strict)
    except (msgspec.ValidationError, RecursionError) as error:
        raise invalid(f"Invalid params: {error}") from None


def checked(kind: type[S], /, **typed: object) -> S:
    """For what a person or a model typed."""
    return convert(kind, typed, strict=False)
