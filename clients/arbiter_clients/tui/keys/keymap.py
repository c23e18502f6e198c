"""The keymap finds the action for a key, in the key table with the user's `[keys]` laid over it."""

import os
import re
from collections.abc import Iterable, Mapping

from arbiter_clients.tui.keys.table import BINDINGS, PREFIX
from arbiter_protocol import paths

Keys = tuple[str, ...]  # This is one key, or a chord of two.

_MODIFIERS = {"c": "Ctrl", "ctrl": "Ctrl", "m": "Alt", "meta": "Alt", "alt": "Alt", "shift": "Shift"}
_NAMED_KEYS = "Enter Esc Tab Space Backspace Delete Insert Home End Up Down Left Right PgUp PgDn"
_NAMES = {name.lower(): name for name in (*_NAMED_KEYS.split(), *(f"F{number}" for number in range(1, 21)))}
_NAMES |= {"pageup": "PgUp", "pagedown": "PgDn", "escape": "Esc", "return": "Enter", "del": "Delete"}
_KEY = re.compile(rf"((?:(?:{'|'.join(_MODIFIERS)})[-+])*)(.+)", re.IGNORECASE)
_APPROVING = ("allow", "allow_always", "edit_rule", "auto_conversation", "auto_project", "accept_plan")
_CTRL_OR_FUNCTION_KEY = re.compile(r"(?:Ctrl-|F\d)")


def spell(key: str) -> str | None:
    """Return the one spelling of a key such as `ctrl+W` or `M-enter`, or None if there is no such key."""
    if (parts := _KEY.fullmatch(key)) is None:
        return None
    held = {_MODIFIERS[each.lower()] for each in re.findall(r"\w+", parts[1])}
    base = _NAMES.get(parts[2].lower()) or (parts[2].lower() if "Ctrl" in held else parts[2])
    if len(base) > 1 and base not in _NAMES.values():
        return None
    return "-".join([*(each for each in ("Ctrl", "Alt", "Shift") if each in held), base])


def from_urwid(key: str) -> str | None:
    return spell(re.sub(" $", "space", key).replace("page ", "page").replace(" ", "-"))


def load_keymap() -> "Keymap":
    """Read the `[keys]` of this machine's `config.toml`, even if the daemon is on another."""
    try:
        return Keymap(_read_overrides())
    except (OSError, ValueError) as error:
        keymap = Keymap({})
        keymap.problems.append(f"config.toml: `[keys]` is ignored: {error}")
        return keymap


def _read_overrides() -> Mapping[str, object]:
    try:
        with open(os.path.join(paths.home(), "config.toml"), encoding="utf-8-sig") as file:
            text = file.read()
    except FileNotFoundError:
        return {}
    if "keys" not in text:
        return {}
    import tomllib

    if not isinstance(table := tomllib.loads(text).get("keys", {}), dict):
        raise ValueError("`keys` must be a table")
    return table


class Keymap:
    """A keymap maps keys to actions. `problems` has a line for each override that was left out."""

    def __init__(self, overrides: Mapping[str, object]) -> None:
        self.problems: list[str] = []
        chosen: dict[str, list[Keys]] = {}
        for action, given in overrides.items():
            try:
                chosen[action] = _parse(action, given)
            except ValueError as error:
                self.problems.append(f"config.toml: `keys.{action}` is ignored: {error}")
        [[self.prefix]] = chosen.pop("prefix", [(PREFIX,)])
        self._actions: dict[tuple[str, Keys], str] = {}
        for action, binding in BINDINGS.items():
            for keys in [] if action in chosen else map(str.split, binding.keys):
                moved = (self.prefix, *keys[1:]) if keys[0] == PREFIX and keys[1:] else tuple(keys)
                self._actions[binding.place, moved] = action
        for action, sequences in chosen.items():
            for sequence in sequences:
                self._actions = {
                    at: name for at, name in self._actions.items() if not _clash(at, action, sequence)
                }
                self._actions[BINDINGS[action].place, sequence] = action
        self._chord_starts = {(place, keys[0]) for place, keys in self._actions if keys[1:]}

    def action(self, places: Iterable[str], keys: Keys) -> str | None:
        return next(filter(None, (self._actions.get((place, keys)) for place in places)), None)

    def starts_chord(self, places: Iterable[str], key: str) -> bool:
        return any((place, key) in self._chord_starts for place in places)

    def keys(self, action: str) -> list[str]:
        return [" ".join(keys) for (_, keys), name in self._actions.items() if name == action]

    def label(self, action: str) -> str:
        return next(iter(self.keys(action)), "")


def _clash(bound: tuple[str, Keys], action: str, keys: Keys) -> bool:
    """Return whether a binding would hide the user's, because both apply in the same place."""
    place, other = bound
    places = {place, BINDINGS[action].place}
    shared = ({"pane", "input"}, {"list", "sidebar"}, {"list", "diff"})
    together = len(places) == 1 or "window" in places or places in shared
    return together and (other[: len(keys)] == keys or keys[: len(other)] == other)


def _parse(action: str, given: object) -> list[Keys]:
    if action not in BINDINGS and action != "prefix":
        raise ValueError("there is no such action. /keys lists them.")
    parsed: list[Keys] = []
    for text in given if isinstance(given, list) else [given]:
        words = text.split() if isinstance(text, str) else []
        keys = tuple(filter(None, map(spell, words)))
        if len(keys) != len(words) or len(keys) not in (1, 2):
            raise ValueError(f'{text!r} is not a key. Write one as "F5", "Alt-x" or "Ctrl-w v".')
        if action in _APPROVING and not _CTRL_OR_FUNCTION_KEY.match(keys[0]):
            raise ValueError("typing must never approve anything, so start with a Ctrl or function key.")
        typed = len(keys[0]) == 1 or keys[0] == "Space"
        if typed and (
            action == "prefix" or BINDINGS[action].place not in ("list", "sidebar", "inbox", "diff")
        ):
            raise ValueError(f"{keys[0]!r} could no longer be typed.")
        parsed.append(keys)
    if action == "prefix" and [len(keys) for keys in parsed] != [1]:
        raise ValueError('it takes one key, such as "Ctrl-a".')
    return parsed
