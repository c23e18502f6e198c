"""The child process: gets a model, serves it, and ends when its stdin closes, as it does if the daemon dies."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable

import msgspec

from arbiterd.providers.local.reports import Failed, Order, Progress, Report, Unavailable, Unusable

_GRACE_SECONDS = 0.5
_INSTALL = (
    "The embedded model is not installed. In Arbiter's source folder run `{python} -m pip install '.[local]'` "
    "(with uv: `uv tool install --force '.[local]'`), or choose another model."
)


def main() -> None:
    order = msgspec.json.decode(sys.argv[1], type=Order)
    reports = open(os.dup(1), "wb", buffering=0)  # noqa: SIM115
    os.dup2(2, 1)  # Libraries print too.
    os.nice(5)  # Terminals stay quick while every core generates.

    def report(line: Report) -> None:
        reports.write(msgspec.json.encode(line) + b"\n")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_stdin, args=[order], daemon=True).start()
    try:
        _serve(order, report)
    except ModuleNotFoundError:
        report(Failed(_INSTALL.format(python=sys.executable)))
    except ImportError as error:
        report(
            Failed(f"llama.cpp cannot be loaded: {error}. It needs the system's libgomp (Debian: libgomp1).")
        )
    except (Unusable, OSError) as error:
        report(Failed(str(error), in_download=isinstance(error, Unavailable)))
    finally:
        _leave(order)


def _serve(order: Order, report: Callable[[Report], None]) -> None:
    from arbiterd.providers.local import server, sources

    path = sources.gguf_for(order.name, lambda text: report(Progress(text)))
    report(Progress("Loading the embedded model"))
    with server.serving(path, order) as ready:
        report(ready)
        threading.Event().wait()


def _end_with_stdin(order: Order) -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # A download removes its part.
    time.sleep(_GRACE_SECONDS)
    _leave(order)


def _leave(order: Order) -> None:
    """Without waiting for llama.cpp's threads."""
    shutil.rmtree(os.path.dirname(order.socket), ignore_errors=True)
    if isinstance(error := sys.exception(), Exception):
        print(error, file=sys.stderr, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
