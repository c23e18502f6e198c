"""Time zones: by name, or as the variable `TZ` gives them."""

import io
import os
import re
import struct
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from arbiter_protocol.errors import invalid

_PART = r"(?:[A-Za-z]{3,}|<[\w+-]+>)"
_RULE = re.compile(
    rf"{_PART}[+-]?[\d:]+(?P<summer>{_PART}[+-]?[\d:]*)?(?P<dates>(?:,[\w.:/+-]+){{2}})?", re.ASCII
)
_USUAL_DATES = ",M3.2.0,M11.1.0"  # What the C library takes for a summer time with no dates.
# A zone file (RFC 8536) with no transitions, so that the rule in its last line holds at all times.
_EMPTY_FILE = 2 * (b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7))


def zone(setting: str | None) -> tzinfo:
    """The zone of a name or a POSIX rule, or this machine's as it is now."""
    if setting is not None:
        return _named(setting) or _ruled(setting) or require_name(setting)
    own = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if os.path.isabs(own) and os.path.isfile(own):
        with open(own, "rb") as file:
            return ZoneInfo.from_file(file)
    return _named(own) or _ruled(own) or UTC


def require_name(name: str) -> tzinfo:
    """Rules are for `TZ` alone: as one, `UTC+3` is three hours behind UTC, which nobody who types it means."""
    if found := _named(name):
        return found
    raise invalid(f"`{name}` is not a time zone. Write it like `Europe/Berlin`.")


def of_variable(value: str | None) -> str | None:
    """A client's `TZ` in a form that `zone` reads. None if it leaves the zone to this machine."""
    if value is None:
        return None
    setting = value.removeprefix(":").rpartition("/zoneinfo/")[2] or "UTC"
    return setting if _named(setting) or _ruled(setting) else None


def _named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name) if re.fullmatch(r"[\w+/-]+", name) else None
    except (KeyError, ValueError, OSError):
        return None


def _ruled(rule: str) -> tzinfo | None:
    if not (found := _RULE.fullmatch(rule)):
        return None
    dates = _USUAL_DATES if found["summer"] and not found["dates"] else ""
    try:
        return ZoneInfo.from_file(io.BytesIO(_EMPTY_FILE + f"\n{rule}{dates}\n".encode()))
    except ValueError:
        return None
