"""Compares normalised paths and expands `~`, without looking at the disk."""

import os
from collections.abc import Mapping, Sequence


def within(path: str, folder: str) -> bool:
    """Return whether a path is the folder or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def under(path: str, folders: Sequence[str]) -> bool:
    """Return whether a path is within any of the folders."""
    for folder in folders:  # noqa: SIM110  # A sandbox asks this hundreds of times, and `any` is slower.
        if path.startswith(folder) and within(path, folder):
            return True
    return False


def user_home(environment: Mapping[str, str] | None) -> str:
    """Return the home in a sender's environment, or else the daemon's."""
    return (environment or {}).get("HOME") or os.path.expanduser("~")


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else path
