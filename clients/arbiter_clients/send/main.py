"""Reads the input, sends it, and reports how the turn ended."""

import argparse
import codecs
import contextlib
import fcntl
import os
import sys
import termios

import msgspec

from arbiter_clients import cli
from arbiter_clients.connection.following import ConversationReader, ReconnectingClient
from arbiter_clients.connection.target import Target, Unreachable
from arbiter_clients.display.console import Console, how_to_answer, print_json
from arbiter_clients.display.text import tell
from arbiter_clients.operations.attachments import read_attachment
from arbiter_clients.send.starting import start_conversation
from arbiter_clients.send.turn import Interrupts, SentTurn
from arbiter_protocol import limits
from arbiter_protocol.errors import ArbiterError, Code, invalid
from arbiter_protocol.methods.conversations import MarkSeen, Purge, Update
from arbiter_protocol.methods.daemon import TakeNotices
from arbiter_protocol.methods.models import DescribeModel
from arbiter_protocol.methods.turns import Send, Upload

_TOO_LARGE = (
    f"The text and files come to more than the {limits.REQUEST_BYTES // limits.MIB} MiB of one request."
)
_STDIN_LEFT_OUT = 'arbiter: The text on stdin is not sent. To send it too, add `-`: arbiter send "TEXT" -'


def run(arguments: argparse.Namespace, target: Target) -> int:
    send = _request(arguments)
    leaves_stdin = bool(arguments.text) and "-" not in arguments.text
    if warned := leaves_stdin and _stdin_has_data():
        tell(_STDIN_LEFT_OUT)
    code = _send(send, arguments, target)
    if leaves_stdin and not warned and _stdin_has_data():  # A slow program has written meanwhile.
        tell(_STDIN_LEFT_OUT)
    return code


def _send(send: Send, arguments: argparse.Namespace, target: Target) -> int:
    console = Console(streaming=sys.stdout.isatty() and not (arguments.json or arguments.stream))
    with (
        ReconnectingClient(target, "arbiter send", console.remark) as daemon,
        contextlib.ExitStack() as stack,
    ):
        for notice in daemon.call(TakeNotices()).notices:
            console.remark(notice)
        if send.model:  # A mistyped id should leave no failed turn behind.
            daemon.call(DescribeModel(send.model))
        is_new = arguments.conversation is None
        if is_new:
            send.conversation_id = start_conversation(
                daemon.connection, target, arguments, send.text, send.agent
            )
        elif arguments.permissions:
            daemon.call(Update(send.conversation_id, permissions=arguments.permissions))
        interrupts = stack.enter_context(Interrupts())  # Until here, Ctrl-c ends the program at once.
        try:
            if arguments.detach:
                return _detach(daemon, send, arguments)
            turn = SentTurn(daemon, send, console, arguments.stream)
        except ArbiterError:
            if is_new:
                daemon.call(Purge(send.conversation_id))
            raise
        try:
            turn.follow(interrupts)
        finally:
            console.end_line()
        if turn.status != "approval":
            with contextlib.suppress(ArbiterError, Unreachable):  # The daemon may be stopping.
                daemon.connection.call(MarkSeen(send.conversation_id))
    _report(turn, arguments, console)
    if turn.status == "complete":
        return 0
    if turn.cancelled:
        return cli.INTERRUPTED
    return cli.AWAITS_APPROVAL if turn.status == "approval" else cli.FAILED


def _detach(daemon: ReconnectingClient, send: Send, arguments: argparse.Namespace) -> int:
    turn_id = daemon.call(send).turn_id
    if arguments.json:
        print_json({"conversation_id": send.conversation_id, "turn_id": turn_id})
    elif arguments.stream:
        print_json(next(ConversationReader(daemon, send.conversation_id).read()))
    else:
        print(send.conversation_id, flush=True)
    return 0


def _request(arguments: argparse.Namespace) -> Send:
    """Build the call, and check what can be checked before anything is created."""
    if arguments.isolate and arguments.conversation is not None:
        raise invalid("--isolate starts a new conversation, so it cannot go with -c.")
    words = arguments.text or ["-"]
    before, after = (words[: (at := words.index("-"))], words[at + 1 :]) if "-" in words else (words, [])
    parts = [cli.typed(" ".join(before)), _stdin() if "-" in words else "", cli.typed(" ".join(after))]
    text = "\n\n".join(filter(None, parts))
    if not text.strip() and not arguments.attach:
        raise invalid("There is nothing to send: the text is blank.")
    send = Send(
        arguments.conversation or 0,
        text,
        key=os.urandom(12).hex(),
        agent=cli.typed(arguments.agent) if arguments.agent else None,
        model=cli.typed(arguments.model) if arguments.model else None,
        attachments=[
            Upload(cli.typed(os.path.basename(path)), read_attachment(path)) for path in arguments.attach
        ],
        allow=[cli.typed(rule) for rule in arguments.allow],
        max_cost=arguments.max_cost,
    )
    if len(msgspec.json.encode(send)) > limits.REQUEST_BYTES - 200:  # The envelope takes the rest.
        raise ArbiterError(Code.LIMIT, _TOO_LARGE)
    return send


def _stdin() -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        tell("Type the message, then Ctrl-D on a line of its own.")
    data = sys.stdin.buffer.read(limits.REQUEST_BYTES + 1)
    text = data.decode("utf-8-sig", errors="replace")
    if text.encode() != data.removeprefix(codecs.BOM_UTF8):
        tell("The input is not UTF-8, so some of its bytes are sent as \ufffd. iconv can convert it.")
    return text


def _stdin_has_data() -> bool:
    """Tell whether a pipe or a file on stdin has unread bytes. This neither waits nor takes any."""
    try:
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:  # Stdin is closed, or is a device such as /dev/null.
        return False


def _report(turn: SentTurn, arguments: argparse.Namespace, console: Console) -> None:
    said, number = turn.follower, turn.conversation_id
    approvals = list(said.approvals.values()) if turn.status == "approval" else []
    if arguments.json:
        usage = {"input_tokens": said.input_tokens, "output_tokens": said.output_tokens, "cost": said.cost}
        print_json(
            {
                "conversation_id": number,
                "turn_id": turn.id,
                "status": turn.status,
                "text": turn.answer,
                "error": turn.error,
                "usage": usage,
                "approvals": approvals,
            }
        )
    elif turn.answer and not (console.streaming or arguments.stream):
        console.line(turn.answer)
    for approval in approvals:
        console.remark(how_to_answer(approval, arguments.ssh))
    if approvals:
        console.remark(f"The turn waits in conversation {number}. Next time, --allow approves ahead.")
    elif turn.status != "complete":
        console.remark(f"arbiter: {turn.error or 'The turn was cancelled.'} (conversation {number})")
    elif arguments.conversation is None and console.streaming:
        console.remark(f"[conversation {number}; go on with -c {number}]")
