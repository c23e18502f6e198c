"""The base of every table in `config.toml`."""

from msgspec import Struct


class Section(Struct, forbid_unknown_fields=True, frozen=True):
    """An unknown key is refused, since it is most often a typo."""
