"""The app builds the parts of the terminal client, connects them to the daemon, and draws each frame."""

import asyncio
import contextlib
import time

from arbiter_clients.client import Client
from arbiter_clients.commands.builtin.chat import users_folder
from arbiter_clients.display import tasks
from arbiter_clients.display.text import one_line
from arbiter_clients.tui import commands  # noqa: F401  The import declares the terminal's slash commands.
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.frame.alerts import TurnAlerts
from arbiter_clients.tui.frame.window import MainWindow
from arbiter_clients.tui.keys.keymap import Keymap
from arbiter_clients.tui.panes import unsent
from arbiter_clients.tui.panes.view import shows_progress
from arbiter_clients.tui.router import InputRouter
from arbiter_clients.tui.screen.display import Display
from arbiter_clients.tui.screen.painter import Painter
from arbiter_clients.tui.welcome import welcome
from arbiter_protocol import events
from arbiter_protocol.methods.conversations import Get
from arbiter_protocol.methods.views import OpenView, leaves

_CLOCK_SECONDS = 60  # An idle screen is drawn this often, because it shows the ages of conversations.


class App:
    """The app is the whole terminal client. Call `load`, then `start`, and at last `close`."""

    def __init__(self, client: Client, display: Display, keymap: Keymap) -> None:
        self.painter = Painter(self._draw)
        self.context = TuiContext(client, display, keymap, self.painter, self._show_error)
        self.window = MainWindow(self.context)
        self.panes = self.window.panes
        self.router = InputRouter(self.window)
        alerts = TurnAlerts(self.context, self.panes.is_watched)
        self.context.listeners += [self.window.sidebar, self.window.side_panel, alerts]

    async def load(self, view: str, conversation_id: int | None) -> None:
        """Fetch what the first frame needs. Nothing is drawn yet, so a failure can be printed."""
        context, client = self.context, self.context.client
        if conversation_id is not None:
            context.accepted_workspaces.add(users_folder(await client.call(Get(conversation_id))))
        opened, _ = await asyncio.gather(client.call(OpenView(view, context.folder)), context.history.load())
        focused = leaves(opened.layout.root)[opened.layout.focused_leaf]
        if switched := conversation_id is not None and conversation_id != focused.conversation_id:
            focused.conversation_id = conversation_id or 0
        await unsent.restore(client, focused.conversation_id)
        await client.watch(self._on_event)
        await self.panes.restore(opened)
        await context.spawn("refresh", self._refresh())
        if switched:
            self.panes.focused.address_last_agent()
        client.connection_listeners.append(self._on_connection)

    def start(self, prompt: str = "") -> None:
        """Draw the first frame. A `prompt` is sent in the focused pane."""
        self.window.measure()
        self.painter.running = True
        self.painter.paint()
        self.context.run(welcome(self.panes.focused, prompt))

    async def close(self) -> list[str]:
        """Hand the daemon what is unsaved. Return the typed text that it did not get."""
        self.painter.running = False
        panes = self.panes.all
        for pane in panes:
            pane.composer.save()
        if "~" not in self.panes.view:  # A copy of a view is saved only when the user changes it.
            self.panes.save()
        await self.context.close()
        for pane in panes:
            pane.transcript.close()
            if texts := pane.composer.unsaved():
                with contextlib.suppress(OSError):
                    unsent.keep(self.context.client.target, pane.conversation_id, "\n".join(texts))
        return [text for pane in panes for text in pane.composer.unsaved()]

    def _draw(self, with_streamed: bool) -> float:
        if with_streamed:
            for pane in self.panes.visible:
                pane.transcript.take_streamed()
        self.context.display.show(self.window.render())
        self.window.after_paint()
        if any(map(shows_progress, self.panes.visible)):
            return 1 - time.time() % 1  # A turn starts on a whole second, so its clock changes on the next.
        return min([_CLOCK_SECONDS, *(each.redraw_seconds for each in self.context.dialogs)])

    def _show_error(self, text: str) -> None:
        transcript = self.panes.focused.transcript
        transcript.note(text, "error")
        if self.context.dialog or not transcript.following:
            self.context.flash(text, "error")

    def _on_event(self, event: events.HomeEvent) -> None:
        for listener in self.context.listeners:
            listener.on_event(event)
        if isinstance(event, events.JobProgress) and (text := tasks.progress(event)):
            if self.panes.focused.starting_task == event.task_id:
                text += f" · {self.context.keymap.label('cancel')} stops"
            self.context.show_progress(text)
        # Lines that name no conversation are erased only at the end of a purge, which `Stale` reports.
        if isinstance(event, events.ConversationPurged) or event == events.Stale("inputs"):
            self.context.spawn("history", self._drop_purged_history(), quiet=True)
        if isinstance(event, events.Stale) and event.topic in ("conversations", "agents"):
            self.context.spawn("refresh", self._refresh(), quiet=True)
        elif event == events.Stale("inbox"):
            self.context.spawn("inbox", self.context.inbox.refresh(), quiet=True)

    async def _drop_purged_history(self) -> None:
        if erased := await self.context.history.drop_purged():
            for pane in self.panes.all:
                pane.composer.editor.forget(erased)

    async def _refresh(self) -> None:
        context = self.context
        await asyncio.gather(
            context.catalog.refresh(),
            context.inbox.refresh(),
            *(each.refresh() for each in context.listeners),
        )

    def _on_connection(self, problem: str | None) -> None:
        context = self.context
        context.connection_problem = problem and one_line(problem)
        if problem is None:
            context.spawn("reclaim", self.panes.reclaim())
            context.spawn("history", self._drop_purged_history(), quiet=True)
            context.spawn("refresh", self._refresh())
            if context.client.warning:
                self.panes.focused.transcript.note(context.client.warning, "warning")
        context.redraw()
