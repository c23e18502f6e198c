"""This child process gets a model and serves it until its stdin closes, as it does if the daemon dies."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable

from arbiterd.providers.local.reports import (
    CannotServe,
    DownloadFailed,
    Failed,
    LoadProgress,
    ModelToServe,
    Report,
)
from arbiterd.system.children import Parent

_GRACE_SECONDS = 0.5
_INSTALL = (
    "The embedded model is not installed. In Arbiter's source folder run `{python} -m pip install '.[local]'` "
    "(with uv: `uv tool install --force '.[local]'`), or choose another model."
)


def main() -> None:
    parent = Parent()
    wanted, report = next(parent.messages(ModelToServe)), parent.send
    os.nice(5)  # Terminals stay quick while every core generates.

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    parent.when_gone(lambda: _interrupt(wanted))
    try:
        _serve(wanted, report)
    except ModuleNotFoundError:
        report(Failed(_INSTALL.format(python=sys.executable)))
    except ImportError as error:
        report(
            Failed(f"llama.cpp cannot be loaded: {error}. It needs the system's libgomp (Debian: libgomp1).")
        )
    except (CannotServe, OSError) as error:
        report(Failed(str(error), in_download=isinstance(error, DownloadFailed)))
    finally:
        _leave(wanted)


def _serve(wanted: ModelToServe, report: Callable[[Report], None]) -> None:
    from arbiterd.providers.local import server, sources

    path = sources.gguf_for(wanted.name, lambda text: report(LoadProgress(text)))
    report(LoadProgress("Loading the embedded model"))
    with server.serving(path, wanted) as ready:
        report(ready)
        threading.Event().wait()


def _interrupt(wanted: ModelToServe) -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # A download removes its part.
    time.sleep(_GRACE_SECONDS)
    _leave(wanted)


def _leave(wanted: ModelToServe) -> None:
    """Exit without waiting for llama.cpp's threads."""
    shutil.rmtree(os.path.dirname(wanted.socket), ignore_errors=True)
    if isinstance(error := sys.exception(), Exception):
        time.sleep(_GRACE_SECONDS)  # llama.cpp writes the cause from a thread of its own.
        print(error, file=sys.stderr, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
