"""The hello, and what to say when the daemon is of another version."""

import re
from collections.abc import Mapping
from typing import Any

from arbiter_protocol import __version__
from arbiter_protocol.errors import ArbiterError, Code

_RESTART = "Run `arbiterctl restart`."


def hello(name: str, environment: Mapping[bytes, bytes] | None) -> dict[str, Any]:
    texts = {
        key.decode(errors="replace"): value.decode(errors="replace")
        for key, value in (environment or {}).items()
    }
    return {"client": name, "version": __version__, "environment": texts or None}


def mismatch(daemon_version: str) -> str | None:
    ours, theirs = (
        [int(part) for part in re.findall(r"\d+", each)[:3]] for each in (__version__, daemon_version)
    )
    if theirs >= ours:
        return None
    return f"The daemon is version {daemon_version}, older than this client ({__version__}). {_RESTART}"


def explain_error(method: str, error: ArbiterError) -> ArbiterError:
    if error.code != Code.METHOD_NOT_FOUND:
        return error
    return ArbiterError(
        error.code, f"The daemon has no method {method}. If Arbiter was upgraded: {_RESTART.lower()}"
    )
