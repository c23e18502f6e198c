"""Imports modules of a package without running the package's `__init__`."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def without_init(package: str) -> Iterator[None]:
    """Afterwards the package itself counts as not yet imported, so anyone else still gets all of it."""
    if package in sys.modules or not (spec := importlib.util.find_spec(package)):
        yield
        return
    sys.modules[package] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        del sys.modules[package]
