"""Finds skills and prompt commands. All of this blocks: use a thread.

Each use lists the folders again, and reads only the files that changed. The user's own come before a project's,
and the first with a name keeps it, even if it is broken.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from arbiter_protocol.methods.skills import COMMAND_NAME, SkillKind
from arbiterd.settings.documents import Stamp, stamp
from arbiterd.system.paths import under, within
from arbiterd.tools.instruction_folders import InstructionFolders
from arbiterd.tools.instructions import front_matter
from arbiterd.tools.instructions.reading import UnusableFile, checked_path, printable, read_text

MOST_FILES = 1000  # This many are taken from one place.
_MOST_FOLDERS = 2000
_DEEPEST = 4
_NAME_CHARS = 64
_DESCRIPTION_CHARS = 1024
_STANDARD_NAME = r"[^\W_]+(-[^\W_]+)*"
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")


@dataclass(frozen=True)
class Skill:
    """A skill or a prompt command, at `path`. It cannot be used if it has an `error`."""

    name: str
    kind: SkillKind
    path: str
    of_project: bool
    real_path: str = ""
    folder: str = ""  # This is the real folder that holds a skill's other files.
    alias: str = ""  # Other programs go by a skill's folder, so that name works too.
    description: str = ""
    argument_hint: str = ""
    for_model: bool = False
    for_user: bool = True
    error: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class _Place:
    path: str
    kind: SkillKind
    of_project: bool


def find_all(folders: InstructionFolders, *, commands: bool = True) -> list[Skill]:
    """Return every skill and prompt command, with those that cannot be used."""
    found: list[Skill] = []
    by_name: dict[str, Skill] = {}
    for place in _places(folders):
        if (commands or place.kind == "skill") and os.path.isdir(place.path):
            for each in islice(_in_place(folders, place), MOST_FILES):
                first = by_name.setdefault(each.name.casefold(), each)
                if first is each:
                    found.append(each)
                elif not _is_copy(folders, each, first):
                    error = f"Its name is taken by {printable(first.path)}."
                    found.append(replace(each, error=error, for_model=False))
    return found


def named(skills: list[Skill], name: str) -> Skill | None:
    name = name.casefold()
    by_name = [each for each in skills if each.name.casefold() == name]
    by_alias = [each for each in skills if each.alias and each.alias.casefold() == name]
    return min([*by_name, *by_alias], key=lambda each: each.of_project, default=None)


def readable_folders(folders: InstructionFolders, skills: list[Skill]) -> tuple[str, ...]:
    """Return the folders that tools may read unasked, as skills refer to their files. A link comes with its target."""
    own = [each.path for each in _places(folders) if each.kind == "skill" and not each.of_project]
    readable: list[str] = []
    for folder in (*filter(os.path.isdir, own), *(each.folder for each in skills if not each.error)):
        if not under(folder, readable) and not _is_too_wide(folders, real := os.path.realpath(folder)):
            readable += dict.fromkeys((folder, real))
    return tuple(readable)


def _is_too_wide(folders: InstructionFolders, folder: str) -> bool:
    """A link could make a skill's folder one that holds far more than a skill."""
    wide = (folders.arbiter_home, os.path.realpath(folders.user_home), folders.workspace, folders.project)
    return folders.is_private(folder) or any(within(each, folder) for each in wide if each)


def _places(folders: InstructionFolders) -> list[_Place]:
    own, user = folders.arbiter_home, folders.user_home
    places = [
        _Place(f"{own}/skills", "skill", False),
        _Place(f"{own}/commands", "command", False),
        _Place(f"{user}/.agents/skills", "skill", False),
        _Place(f"{user}/.claude/skills", "skill", False),
        _Place(f"{user}/.claude/commands", "command", False),
    ]
    for level in reversed(folders.from_top_to(folders.workspace)):
        for folder in folders.copies(level):
            if folder != user:
                places += [
                    _Place(f"{folder}/.agents/skills", "skill", True),
                    _Place(f"{folder}/.claude/skills", "skill", True),
                    _Place(f"{folder}/.claude/commands", "command", True),
                ]
    return places


def _is_copy(folders: InstructionFolders, skill: Skill, first: Skill) -> bool:
    """Installers link one skill into several places, and a task's checkout repeats its project's."""
    same_file = os.path.realpath(skill.path) == os.path.realpath(first.path)
    return same_file or (first.of_project and skill.path in folders.copies(first.path))


def _in_place(folders: InstructionFolders, place: _Place) -> Iterator[Skill]:
    """Walk a place in order of name. A skill's folder is not searched for more skills."""
    # Each folder comes with the names that lead to it, and with its real path unless that must be checked.
    waiting: list[tuple[str, tuple[str, ...], str | None]] = [(place.path, (), None)]
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder, names, real = waiting.pop()
        try:
            real = real or checked_path(folders, folder, of_project=place.of_project)
            entries = _entries(folder)
        except UnusableFile as error:
            yield Skill(
                printable(":".join(names) or folder), place.kind, folder, place.of_project, error=str(error)
            )
            continue
        if place.kind == "command":
            for each in entries:
                if each.name.lower().endswith(".md") and not _is_folder(each):
                    yield _load(folders, place, each, real, ":".join((*names, each.name[:-3])))
        elif names and (file := next((each for each in entries if each.name.lower() == "skill.md"), None)):
            yield _load(folders, place, file, real, names[-1])
            continue
        if len(names) < _DEEPEST:
            for each in filter(_is_folder, reversed(entries)):
                waiting.append(
                    (each.path, (*names, each.name), None if each.is_symlink() else f"{real}/{each.name}")
                )


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        listed = sorted(os.scandir(folder), key=lambda each: each.name)
    except OSError as error:
        raise UnusableFile(f"It cannot be read: {error.strerror}.") from None
    return [each for each in listed if not each.name.startswith(".") and each.name != "node_modules"]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # `is_dir` raises for a loop of links.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _load(
    folders: InstructionFolders, place: _Place, file: os.DirEntry[str], real_folder: str, name: str
) -> Skill:
    name, real_path = printable(name).replace(" ", "-"), f"{real_folder}/{file.name}"
    if file.is_symlink():
        try:
            real_path = checked_path(folders, file.path, of_project=place.of_project)
        except UnusableFile as error:
            return Skill(name, place.kind, file.path, place.of_project, error=str(error))
    skill = Skill(name, place.kind, file.path, place.of_project, real_path, real_folder)
    return _described(skill, stamp(real_path))


@lru_cache(maxsize=4 * MOST_FILES)
def _described(skill: Skill, version: Stamp) -> Skill:
    """Fill in what the file's front matter says. Fields that would grant or run anything are ignored."""
    try:
        header, body = front_matter.split(read_text(skill.real_path))
        fields = front_matter.parse(header)
    except UnusableFile as error:
        return replace(skill, error=str(error))
    is_skill, given_name = skill.kind == "skill", fields.get("name", "")
    name = given_name if is_skill and re.fullmatch(COMMAND_NAME, given_name) else skill.name
    description = " ".join(filter(None, (fields.get("description"), fields.get("when-to-use"))))
    if not re.fullmatch(COMMAND_NAME, name):
        return replace(skill, error="Its name may hold only letters, digits, `-`, `_`, `.` and `:`.")
    if not body and not description:
        return replace(skill, name=name, error="It is empty.")
    return replace(
        skill,
        name=name,
        alias="" if name == skill.name else skill.name,
        description=printable((description or body.partition("\n")[0].lstrip("# "))[:_DESCRIPTION_CHARS]),
        argument_hint=printable(fields.get("argument-hint", "")[:_DESCRIPTION_CHARS]),
        for_model=is_skill and bool(description) and not _says(fields, "disable-model-invocation", _TRUE),
        for_user=not _says(fields, "user-invocable", _FALSE),
        warning=_departure_from_standard(skill, fields) if is_skill else None,
    )


def _says(fields: dict[str, str], name: str, words: tuple[str, ...]) -> bool:
    return fields.get(name, "").lower().startswith(words)


def _departure_from_standard(skill: Skill, fields: dict[str, str]) -> str | None:
    name, description = fields.get("name", ""), fields.get("description") or fields.get("when-to-use")
    if not description:
        return "It has no `description` in its front matter, so the model is not told of it."
    if len(description) > _DESCRIPTION_CHARS:
        return f"Its description is cut to {_DESCRIPTION_CHARS:,} characters."
    if name and (len(name) > _NAME_CHARS or name != name.lower() or not re.fullmatch(_STANDARD_NAME, name)):
        return f"Its `name` should be up to {_NAME_CHARS} small letters and digits, joined by single hyphens."
    if name and name != _folder_name(skill.path):
        return "Its `name` should be that of its folder."
    return None


def _folder_name(path: str) -> str:
    return os.path.basename(os.path.dirname(path))
