"""Asks the person at the terminal about an approval."""

import os
import select
import sys
import termios

from arbiter_clients.blocking import Json
from arbiter_clients.text import one_line

_ANSWERS = {"yes": ("allow", False), "always": ("allow", True), "no": ("deny", False)}


def open_terminal() -> int | None:
    """The keyboard, even where stdin is a pipe, if someone sees stderr and this job is in the foreground."""
    if not sys.stderr.isatty():
        return None
    try:
        keyboard = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        return os.dup(0) if os.isatty(0) else None
    if os.tcgetpgrp(keyboard) == os.getpgrp():
        return keyboard
    os.close(keyboard)
    return None


def prompt(keyboard: int, approval: Json) -> None:
    termios.tcflush(keyboard, termios.TCIFLUSH)  # What was typed ahead was not meant as an answer.
    always = f", [a]lways ({one_line(approval['always'])})" if approval["always"] else ""
    print(f"Allow it? [y]es, [n]o{always}: ", end="", file=sys.stderr, flush=True)


def answer(keyboard: int, approval: Json) -> Json | None:
    """The params of `approval.answer` once a line gives them. Raises `EOFError` on Ctrl-D."""
    if not select.select([keyboard], [], [], 0)[0]:
        return None
    if not (line := os.read(keyboard, 4096)):
        raise EOFError
    typed = line.decode(errors="replace").strip().lower()
    for word, (decision, always) in _ANSWERS.items():
        if typed in (word, word[0]) and (approval["always"] or not always):
            return {"approval_id": approval["id"], "decision": decision, "always": always}
    prompt(keyboard, approval)
    return None
