"""A program in a 120x40 pseudo-terminal that answers a terminal's queries, as programs wait for those."""

import asyncio
import contextlib
import fcntl
import os
import re
import struct
import termios
import time

from tests.bench.peers.base import end

_ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b[0c": b"\x1b[?62;22c",
    b"\x1b[?u": b"\x1b[?0u",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}
_QUERY = re.compile(b"|".join(map(re.escape, _ANSWERS)) + rb"|\x1b\]4;(\d+);\?")
_ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\].*?(?:\x07|\x1b\\)")
_KEPT_BYTES = 8000
_PATIENCE = 15


class Screen:
    """Looks for words in what the program writes. Emulating a screen would take longer than drawing it."""

    def __init__(self, master):
        self._master, self._loop = master, asyncio.get_running_loop()
        self._recent, self._unsent, self._wanted, self._found = b"", b"", b"", None
        self.process, self.launched_at = None, 0.0

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, peer, command):
        master, slave = os.openpty()
        os.set_blocking(master, False)
        screen, environment = cls(master), peer.full_environment()
        screen.resize(120, 40)
        screen.launched_at = time.monotonic()
        screen.process = await asyncio.create_subprocess_exec(
            *("setsid", "--ctty", *map(str, command)),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=peer.work,
            env=environment,
        )
        screen._loop.add_reader(master, screen._read)
        try:
            yield screen
        finally:
            await end(screen.process)
            screen._loop.remove_reader(master)
            screen._loop.remove_writer(master)
            os.close(master)
            os.close(slave)

    def resize(self, width, height):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def type(self, text):
        self._send(text.encode())

    async def shows(self, word):
        """Returns when `word` is next written."""
        self._recent, self._wanted, self._found = b"", word.encode(), self._loop.create_future()
        try:
            return await asyncio.wait_for(self._found, _PATIENCE)
        except TimeoutError:
            written = b" ".join(_ESCAPE.sub(b" ", self._recent).split())[-600:].decode(errors="replace")
            raise AssertionError(f"{word!r} never appeared after: {written}") from None

    async def after(self, keys, word):
        """The seconds from typing until `word` is written."""
        began = time.monotonic()
        self.type(keys)
        return await self.shows(word) - began

    def _read(self):
        data, now = os.read(self._master, 2**16), time.monotonic()
        for query in _QUERY.finditer(data):
            self._send(_ANSWERS.get(query[0]) or b"\x1b]4;%s;rgb:8080/8080/8080\x1b\\" % query[1])
        self._recent = self._recent[-_KEPT_BYTES:] + data
        if self._found and not self._found.done() and self._wanted in _ESCAPE.sub(b"", self._recent):
            self._found.set_result(now)

    def _send(self, data=b""):
        self._unsent += data
        with contextlib.suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(self._master, self._unsent) :]
        if self._unsent:
            self._loop.add_writer(self._master, self._send)
        else:
            self._loop.remove_writer(self._master)
