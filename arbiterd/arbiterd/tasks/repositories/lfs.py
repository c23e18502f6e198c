"""Git LFS, as far as tasks need it. Git runs this file as a filter: `lfs.py OBJECTS`.

The real git-lfs would obey an agent's `.lfsconfig` and reach the network. This only reads and writes the project's
own store of large files. It imports nothing of Arbiter, so that it starts quickly.
"""

import hashlib
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

_POINTER_BYTES = 1024
_PACKET_BYTES = 65516
_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.escape(_VERSION) + rb"oid sha256:([0-9a-f]{64})\nsize \d+\n"


def filter_settings(objects: str) -> dict[str, str]:
    """Return the git settings that replace git-lfs with this file."""
    command = shlex.join((sys.executable, "-IS", __file__, objects))
    return {"filter.lfs.process": command, "filter.lfs.required": "true"}


def copy_missing(source: str, objects: str) -> None:
    """Copy the large files that only a task's store has. It blocks: use a thread."""
    for path in Path(source).glob("??/??/*"):
        is_plain = path.is_file() and path.resolve() == path
        if is_plain and not _path(objects, path.name).exists():
            with path.open("rb") as file, _draft(objects) as draft:
                draft.writelines(_chunks(file))
                _store(draft, objects)


def _path(objects: str, digest: str) -> Path:
    return Path(objects, digest[:2], digest[2:4], digest)


def _draft(objects: str) -> IO[bytes]:
    os.makedirs(objects, exist_ok=True)
    return tempfile.NamedTemporaryFile(dir=os.path.dirname(objects))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _PACKET_BYTES), b"")


def _store(draft: IO[bytes], objects: str) -> bytes:
    """Store a temporary file's content under its hash, and return its LFS pointer."""
    size, digest = draft.tell(), hashlib.sha256()
    for chunk in _chunks(draft):
        digest.update(chunk)
    if not (path := _path(objects, digest.hexdigest())).exists():
        os.fsync(draft.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(draft.name, path)
    return _VERSION + f"oid sha256:{path.name}\nsize {size}\n".encode()


def _convert(cleaning: bool, draft: IO[bytes], objects: str) -> Iterator[bytes]:
    """Turn content into its pointer, or a pointer into its content. What cannot be turned stays as it is."""
    draft.flush()
    start = os.pread(draft.fileno(), _POINTER_BYTES, 0)
    pointer = re.fullmatch(_POINTER, start)
    if cleaning and start and not start.startswith(_VERSION):
        yield _store(draft, objects)
    elif not cleaning and pointer and (stored := _path(objects, pointer[1].decode())).exists():
        with stored.open("rb") as file:
            yield from _chunks(file)
    else:
        yield from _chunks(draft)


def _receive() -> Iterator[bytes]:
    """Read one list of git's packets. Each starts with its length in hexadecimal, and zero ends the list."""
    while length := int(sys.stdin.buffer.read(4) or b"0", 16):
        yield sys.stdin.buffer.read(length - 4)


def _send(packets: Iterable[bytes]) -> None:
    for each in packets:
        sys.stdout.buffer.write(b"%04x%s" % (len(each) + 4, each))
    sys.stdout.buffer.write(b"0000")
    sys.stdout.buffer.flush()


def _serve(objects: str) -> None:
    """Speak the long-running filter protocol of gitattributes(5)."""
    for answer in ([b"git-filter-server\n", b"version=2\n"], [b"capability=clean\n", b"capability=smudge\n"]):
        list(_receive())
        _send(answer)
    while request := list(_receive()):
        with _draft(objects) as draft:
            draft.writelines(_receive())
            _send([b"status=success\n"])
            _send(_convert(b"command=clean\n" in request, draft, objects))
            _send([])


if __name__ == "__main__":
    _serve(sys.argv[1])
