"""The real terminal client, in this process, on a screen of a fixed size."""

import asyncio
import contextlib
import re

import urwid

from arbiter_clients.client import Client
from arbiter_clients.tui.app import App
from arbiter_clients.tui.context import CLIENT_NAME
from arbiter_clients.tui.keys.keymap import load_keymap
from arbiter_clients.tui.screen.cells import width_of
from arbiter_clients.tui.screen.display import Paste
from tests.support.waiting import PATIENCE

_URWID_NAMES = {"Alt": "meta", "PgUp": "page up", "PgDn": "page down"}


class Tui:
    """It is the client's display too. Keys are spelt as in the key table."""

    def __init__(self, width, height):
        self.dimensions = (width, height)
        self.alerts, self.clipboard, self.asked = [], [], []
        self._painted = asyncio.Event()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, conversation_id=None, view="default", width=120, height=30, target=None, prompt=""):
        urwid.set_encoding("utf-8")
        tui = cls(width, height)
        async with Client(CLIENT_NAME, target, start=False) as tui.client:
            tui.app = App(tui.client, tui, load_keymap())
            tui.context = tui.app.context
            await tui.app.load(view, conversation_id)
            tui.app.start(prompt)
            try:
                yield tui
            finally:
                tui.unsaved = await tui.app.close()

    def size(self):
        return self.dimensions

    def show(self, canvas):
        self.canvas = canvas
        self._painted.set()

    def alert(self, text):
        self.alerts.append(text)

    def copy(self, text):
        self.clipboard.append(text)

    def clear(self):
        self.asked.append("clear")

    def suspend(self):
        self.asked.append("suspend")

    def released(self):
        return contextlib.nullcontext()

    @property
    def pane(self):
        return self.app.panes.focused

    @property
    def lines(self):
        return self.canvas.decoded_text

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def sidebar(self):
        return [line[:26].rstrip() for line in self.lines[:-2] if line[:26].strip()]

    @property
    def selected(self):
        """Inside a dialog, urwid layers each style over that of the box."""
        every = (run for row in self.canvas.content() for run in row)
        runs = (text for style, _, text in every if "selected" in getattr(style, "layers", [style]))
        return " ".join(b"".join(runs).decode().split())

    def place_of(self, text):
        return next(
            (width_of(line.partition(text)[0]), y) for y, line in enumerate(self.lines) if text in line
        )

    async def feed(self, *inputs):
        """Returns once the client has done what they ask, or is asking something itself, and has painted."""
        self.app.router.feed(list(inputs))
        async with asyncio.timeout(PATIENCE):
            await asyncio.sleep(0)
            while self.context.input.busy:
                await asyncio.sleep(0.001)
        self.app.painter.paint()

    async def press(self, keys):
        await self.feed(*map(_as_urwid_names_it, keys.split()))

    async def type(self, text):
        await self.feed(*text)

    async def enter(self, text):
        await self.feed(*text, "enter")

    async def paste(self, text):
        await self.feed(Paste(text))

    async def click(self, text, button=1):
        x, y = self.place_of(text)
        await self.feed(("mouse press", button, x, y), ("mouse release", button, x, y))

    async def drag(self, start, end):
        await self.feed(("mouse press", 1, *start), ("mouse drag", 1, *end), ("mouse release", 1, *end))

    async def resize(self, width, height):
        self.dimensions = (width, height)
        await self.feed("window resize")

    @contextlib.asynccontextmanager
    async def slow_answer(self, method):
        """Hold back the daemon's answers to a method. Yields a function that waits until one is held.

        Keys that are pressed after that wait are handled at once, as they are when a call outlasts the input hold.
        """
        call, held, released = self.client.call, asyncio.Event(), asyncio.Event()

        async def slow_call(params):
            result = await call(params)
            if isinstance(params, method):
                held.set()
                self.context.input.release(asyncio.current_task())
                await released.wait()
            return result

        self.client.call = slow_call
        try:
            yield lambda: asyncio.wait_for(held.wait(), PATIENCE)
        finally:
            del self.client.call
            released.set()

    async def until(self, condition):
        """Looks again only when the client paints of its own accord."""
        try:
            async with asyncio.timeout(PATIENCE):
                while not condition():
                    self._painted.clear()
                    await self._painted.wait()
        except TimeoutError:
            raise AssertionError(self.screen) from None

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def loses(self, text):
        await self.until(lambda: text not in self.screen)

    async def turn(self, text):
        """Send, and wait for the scripted model's echo to be finished."""
        await self.enter(text)
        await self.until(lambda: f"echo: {text}" in self.screen and not self.pane.running)


def _as_urwid_names_it(key):
    parts = re.split("-(?=.)", key)
    return " ".join(_URWID_NAMES.get(part, part if len(part) == 1 else part.lower()) for part in parts)
