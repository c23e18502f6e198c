"""Where the daemon's log goes."""

import logging
import os
from typing import Any

_MOST_BYTES = 2 * 1024 * 1024


def configure(path: str | None) -> None:
    handler = _capped_file(path) if path else logging.StreamHandler()
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler]
    )


def _capped_file(path: str) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    class Private(RotatingFileHandler):
        def _open(self) -> Any:
            return open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))

    return Private(path, maxBytes=_MOST_BYTES, backupCount=1)
