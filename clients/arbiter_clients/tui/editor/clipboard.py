"""These functions find the images in a paste, and on the clipboard."""

import asyncio
import contextlib
import os
import shlex
import shutil
from urllib.parse import unquote, urlsplit

from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.turns import Upload

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
_TEXT_TYPES = ("text/uri-list", "text/plain;charset=utf-8", "UTF8_STRING", "text/plain")
_LONGEST_PATHS = 20_000
_SECONDS = 5

# Each row has the variable that the program needs, its arguments to list types, and its arguments to read one.
_PROGRAMS = {
    "wl-paste": ("WAYLAND_DISPLAY", ["--list-types"], ["--no-newline", "--type"]),
    "xclip": (
        "DISPLAY",
        ["-selection", "clipboard", "-o", "-t", "TARGETS"],
        ["-selection", "clipboard", "-o", "-t"],
    ),
}


def image_paths(pasted: str) -> list[str]:
    """Return the paths in a paste that is nothing but whole paths of images, as a terminal gives for dropped files.

    The files may not exist.
    """
    if len(pasted) > _LONGEST_PATHS:
        return []
    readings = [pasted.strip().splitlines()]
    with contextlib.suppress(ValueError):
        readings.insert(0, shlex.split(pasted))
    for words in readings:
        paths = [_as_path(each) for each in words]
        if all(os.path.isabs(each) and each.lower().endswith(_IMAGE_SUFFIXES) for each in paths):
            return paths
    return []


def _as_path(word: str) -> str:
    if word.startswith("file://"):
        with contextlib.suppress(ValueError):
            return unquote(urlsplit(word).path, errors="surrogateescape")
    return os.path.expanduser(word) if word.startswith("~/") else word


async def read() -> Upload | str:
    """Return the clipboard's image, or else its text. Raise `ArbiterError` if it has neither."""
    usable = [
        name for name, (desktop, _, _) in _PROGRAMS.items() if os.environ.get(desktop) and shutil.which(name)
    ]
    if not usable:
        raise invalid(
            "To paste an image, this needs a desktop with wl-paste or xclip. Drop the file, or use /attach."
        )
    program = usable[0]
    _, list_types, get_type = _PROGRAMS[program]
    offered = (await _output(program, *list_types)).decode(errors="replace").split()
    kind = next((each for each in (*_IMAGE_TYPES, *_TEXT_TYPES) if each in offered), None)
    if not (kind and (data := await _output(program, *get_type, kind))):
        raise invalid("The clipboard holds no text, and no PNG, JPEG, GIF or WebP image.")
    if kind in _IMAGE_TYPES:
        return Upload(f"clipboard.{kind.removeprefix('image/')}", data)
    return data.decode(errors="replace")


async def _output(*command: str) -> bytes:
    quiet = asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command, stdin=quiet, stdout=asyncio.subprocess.PIPE, stderr=quiet
    )
    assert process.stdout
    try:
        async with asyncio.timeout(_SECONDS):
            await process.stdout.readexactly(limits.ATTACHMENT_BYTES + 1)
    except asyncio.IncompleteReadError as whole:
        await process.wait()
        return whole.partial
    except TimeoutError:
        raise invalid(f"{command[0]} gave no answer in {_SECONDS} s.") from None
    finally:
        if process.returncode is None:
            process.kill()
    raise ArbiterError(Code.LIMIT, f"The clipboard holds over {limits.ATTACHMENT_BYTES // limits.MIB} MiB.")
