"""Where the benchmarks keep things. Not under /tmp, which may be memory, where fsync is free."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "arbiter" / "bench"
