"""The daemon sends these events to subscribers, as `conversation.event` and `home.event` notifications."""

from msgspec import Struct

from arbiter_protocol.types import (
    MESSAGE_ROLES,
    Approval,
    ContextUse,
    Conversation,
    Entry,
    Folder,
    Question,
    Queued,
    RunningShell,
    ShellJob,
    Status,
    Stream,
    StreamKind,
    Turn,
)


class Event(Struct, tag_field="type", kw_only=True):
    """Something that happened in one conversation. `seq` rises by one with each."""

    conversation_id: int = 0
    seq: int = 0


class Snapshot(Event, tag="snapshot"):
    """The whole live state, which replaces whatever the client held.

    It comes first, and again if a retry takes back streamed text. `more` says that older entries exist.
    `jobs` lists the background jobs that are running, and `shell` is the user's own command while it runs.
    """

    conversation: Conversation
    entries: list[Entry] = []
    more: bool = False
    partial: str | None = None
    streams: list[Stream] = []
    turn: Turn | None = None
    queue: list[Queued] = []
    approvals: list[Approval] = []
    draft: str = ""
    activity: str | None = None
    context: dict[str, ContextUse] = {}
    storage_error: str | None = None
    jobs: list[ShellJob] = []
    shell: RunningShell | None = None

    @property
    def plan(self) -> Entry | None:
        """Return the reply that `plan.accept` would accept, if there is one."""
        last = self.final_reply
        return last if last and last.is_plan and self.conversation.permissions == "plan" else None

    @property
    def final_reply(self) -> Entry | None:
        """Return the reply that the conversation ends with, unless a turn is running."""
        last = next((each for each in reversed(self.entries) if each.role in (*MESSAGE_ROLES, "reset")), None)
        return last if last and last.role == "assistant" and not self.turn else None

    @property
    def question(self) -> Question | None:
        """Return the question that the next message would answer, if there is one."""
        return last.question if (last := self.final_reply) else None


class Delta(Event, tag="delta"):
    """The addressed agent's reply grew by `text`."""

    text: str


class Progress(Event, tag="progress"):
    """A stream grew by `text`. A tool has started once its `output` stream exists, even if that is empty."""

    kind: StreamKind
    agent: str
    call_id: str
    text: str


class EntryAdded(Event, tag="entry"):
    """An entry is finished and on disk. It replaces the deltas or streams that led up to it."""

    entry: Entry


class TurnStarted(Event, tag="turn_started"):
    """A turn began. Its input follows as an entry. One that goes on after a restart has used tokens already."""

    turn_id: int
    agent: str
    started_at: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class TurnFinished(Event, tag="turn_finished"):
    """A turn ended, or queued input was withdrawn. `error` says why it did not complete."""

    turn_id: int
    status: Status
    error: str | None = None


class QueueChanged(Event, tag="queue"):
    """The queue changed, and this is all of it. While the queue is long, `queue_patch` comes instead."""

    queue: list[Queued]


class QueuePatched(Event, tag="queue_patch"):
    """A change to a long queue, which is in order of `turn_id`.

    Each input in `changed` is new, or replaces the one with its `turn_id`. The turns in `removed` have left.
    """

    changed: list[Queued]
    removed: list[int]


class ApprovalAsked(Event, tag="approval"):
    """A tool call waits for `approval.answer`."""

    approval: Approval


class ApprovalSettled(Event, tag="approval_settled"):
    """An approval no longer waits. `decision` is `allow`, `deny` or `withdrawn`; `by` names the client."""

    approval_id: int
    decision: str
    by: str


class DraftChanged(Event, tag="draft"):
    """The saved draft changed. Use it only to fill an empty input."""

    text: str


class Activity(Event, tag="activity"):
    """The turn waits for something, such as a retry or a download. `text` is null when the wait is over."""

    text: str | None


class ContextChanged(Event, tag="context"):
    """The use of an agent's context window changed."""

    context: dict[str, ContextUse]


class Updated(Event, tag="updated"):
    """The conversation's title, totals, folder or state changed."""

    conversation: Conversation


class StorageChanged(Event, tag="storage"):
    """Saving began to fail, or works again if `error` is null."""

    error: str | None


class ShellJobChanged(Event, tag="shell_job"):
    """A background job started, opened or closed a port, or ended."""

    job: ShellJob


class ShellStarted(Event, tag="shell_started"):
    """The user's own command began. It runs until an entry with the role `shell` comes."""

    command: str


class ShellOutput(Event, tag="shell_output"):
    """The output of the user's own command grew by `text`."""

    text: str


class Purged(Event, tag="purged"):
    """The conversation is gone for good, and the subscription with it."""


class HomeEvent(Struct, tag_field="type"):
    """Something that happened outside any one conversation. Sent after `home.watch`."""


class ConversationChanged(HomeEvent, tag="conversation"):
    """A conversation was created or changed."""

    conversation: Conversation


class ConversationPurged(HomeEvent, tag="purged"):
    """A conversation is gone for good."""

    conversation_id: int


class FoldersChanged(HomeEvent, tag="folders"):
    """A folder changed, and these are all the folders now."""

    folders: list[Folder]


class Stale(HomeEvent, tag="stale"):
    """Fetch `topic` again: `conversations`, `inbox`, `todos`, `schedules`, `loops`, `agents` or `inputs`."""

    topic: str


class JobProgress(HomeEvent, tag="job"):
    """A long call, such as an import, made progress. If it starts a task, `turn.cancel` on `task_id` ends it."""

    job: str
    done: int
    total: int
    task_id: int | None = None


class Stopping(HomeEvent, tag="stopping"):
    """The daemon is about to exit; every connection is told. Unless `restart`, do not start it again."""

    restart: bool


def by_tag(base: type[Struct]) -> dict[str, type[Struct]]:
    return {str(kind.__struct_config__.tag): kind for kind in base.__subclasses__()}


NOTIFICATIONS = {"conversation.event": by_tag(Event), "home.event": by_tag(HomeEvent)}
