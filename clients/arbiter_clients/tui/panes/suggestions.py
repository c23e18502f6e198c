"""Suggestions fill the popup of a pane's input as the user types: commands after `/`, and files after `@`."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from arbiter_clients.commands.table import runnable_skills
from arbiter_clients.connection.target import Unreachable
from arbiter_clients.tui.context import TuiContext
from arbiter_clients.tui.editor import completion, syntax
from arbiter_clients.tui.editor.completion import InputCompletion
from arbiter_clients.tui.editor.editor import Editor
from arbiter_clients.tui.editor.popup import CompletionPopup
from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.mentions import FileMatches, SearchFiles
from arbiter_protocol.methods.skills import SkillInfo

_TAB_SECONDS = 5  # Tab waits this long for the list of skills or files.
_POLL_SECONDS = 0.05  # While the daemon lists the files, it is asked again this often.
_LIST_AHEAD_SECONDS = 60  # While the user types, the daemon is asked this often to have the files listed.
# This much of the input history shows whether the user mentions files.
_RECENT_LINES, _LINE_CHARS = 100, 2000
_OUTSIDE = ("/", "~/", "../")  # Paths that start so are completed by Tab alone, as in a shell.


class Suggestions:
    """Call `update` after each change to the editor."""

    def __init__(self, context: TuiContext, editor: Editor, conversation_id: Callable[[], int]) -> None:
        self._context = context
        self._editor = editor
        self._conversation_id = conversation_id
        self._skills: list[SkillInfo] = []
        # This is set while the text starts with a slash.
        self._skills_lookup: asyncio.Task[None] | None = None
        self._file_search: asyncio.Task[None] | None = None
        self._mention: syntax.Mention | None = None
        self._files: CompletionPopup | None = None
        self._answered = asyncio.Event()  # This is set once `_files` has the matches of `_mention`.
        self._query_changed = asyncio.Event()
        self._refresh = False
        self._listed_ahead = (0, 0.0)  # This is a conversation's id, and a time.

    def update(self) -> None:
        editor = self._editor
        if not editor.text.startswith("/"):
            self._skills_lookup = None
        elif self._skills_lookup is None:
            self._skills_lookup = self._context.spawn("skills", self._look_up_skills(), quiet=True)
        mention = syntax.open_mention(editor.before_cursor) if editor.typing else None
        if mention and not mention.path.startswith(_OUTSIDE):
            self._suggest_files(mention)
        else:
            self._mention = None
            self._suggest_commands(knows_skills=bool(self._skills_lookup and self._skills_lookup.done()))
            if editor.typing:
                self._list_files_ahead()

    async def complete(self, cwd: str, step: int) -> None:
        """Do what Tab does, once the daemon has said what there is."""
        editor, client = self._editor, self._context.client
        # The cursor came back to a mention.
        if not editor.popup and syntax.open_mention(editor.before_cursor):
            editor.typing = True
            self.update()
        if self._skills_lookup and client.connected:
            await asyncio.wait([self._skills_lookup], timeout=_TAB_SECONDS)
        if self._is_searching and not await self._wait_for_files():
            return
        if editor.popup and editor.popup.choice and not editor.popup.cycles and step > 0:
            editor.take_choice()
        elif editor.popup and editor.popup.choice:
            editor.move_choice(step)
        else:
            await editor.complete(client, cwd, self._skills, step)

    @property
    def _is_searching(self) -> bool:
        return self._mention is not None and self._editor.popup is self._files

    async def _wait_for_files(self) -> bool:
        """Return whether the matches came, for the text that Tab was pressed on."""
        mention = self._mention
        try:
            await asyncio.wait_for(self._answered.wait(), _TAB_SECONDS)
        except TimeoutError:
            return False
        return mention == self._mention and self._is_searching

    def _suggest_commands(self, knows_skills: bool) -> None:
        """Open the popup of commands. Until the skills are known, the text is not taken for an unfinished name."""
        editor, typed = self._editor, self._editor.before_cursor
        if editor.typing and (found := completion.commands(typed, self._skills)):
            if " " in typed:  # An argument may follow, which Tab completes by itself.
                editor.popup = CompletionPopup(found)
            else:
                is_whole = any(each.text.lower() == f"{typed.lower()} " for each in found)
                editor.popup = CompletionPopup(found, 0, unfinished=knows_skills and not is_whole)

    async def _look_up_skills(self) -> None:
        self._skills = await runnable_skills(self._context.client, self._conversation_id())
        popup = self._editor.popup
        if not (self._mention or (popup and (popup.moved or popup.cycles))):
            self._suggest_commands(knows_skills=True)

    def _list_files_ahead(self) -> None:
        """Have the list ready before the first `@`. It takes memory, so only those who mention files get it."""
        conversation_id, now = self._conversation_id(), time.monotonic()
        last_id, last_time = self._listed_ahead
        if conversation_id == last_id and now < last_time + _LIST_AHEAD_SECONDS:
            return
        self._listed_ahead = conversation_id, now
        recent = (each[:_LINE_CHARS] for each in self._context.history.lines[-_RECENT_LINES:])
        if any(syntax.mentions(each) for each in recent if "@" in each):
            search = self._context.client.call(SearchFiles(conversation_id, "", limit=1))
            self._context.spawn("list files", search, quiet=True)

    def _suggest_files(self, mention: syntax.Mention) -> None:
        """The last matches stay on show until the new ones come, so that the popup does not flicker."""
        is_new = self._mention is None or self._mention.start != mention.start
        shown = [] if is_new or not self._files else self._files.items
        self._editor.popup = self._files = CompletionPopup(shown, 0, note="Searching…")
        self._mention, self._refresh = mention, self._refresh or is_new
        self._answered.clear()
        self._query_changed.set()
        if not self._file_search or self._file_search.done():
            self._file_search = self._context.spawn("files", self._search_files())

    async def _search_files(self) -> None:
        """Ask for one query at a time, until the popup is closed or has the matches of the latest."""
        while self._is_searching and (mention := self._mention):
            self._query_changed.clear()
            refresh, self._refresh, problem = self._refresh, False, ""
            try:
                found = await self._context.client.call(
                    SearchFiles(self._conversation_id(), mention.path, refresh=refresh)
                )
            except (ArbiterError, Unreachable) as error:
                found, problem = FileMatches([]), str(error)
            if self._is_searching and mention == self._mention:
                self._show_files(mention, found, problem)
                if not (found.listing or self._refresh):
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._query_changed.wait(), _POLL_SECONDS)

    def _show_files(self, mention: syntax.Mention, found: FileMatches, problem: str) -> None:
        assert self._files
        popup, before = self._files, self._files.choice
        items = [_file(mention.start, each) for each in found.paths]
        popup.picked = items.index(before) if popup.moved and before and before in items else 0
        popup.items = items
        popup.note = problem or ("Searching…" if found.listing else "No file matches.")
        popup.unfinished = not (mention.path in found.paths or mention.path.endswith("/"))
        if items or not found.listing:
            self._answered.set()
        self._context.redraw_now()


def _file(start: int, path: str) -> InputCompletion:
    """A folder gets no space after it, so that the popup goes on to what it holds."""
    return InputCompletion(start, syntax.as_mention(path) + ("" if path.endswith("/") else " "), path)
