"""Finds where a path really leads, and whether that needs approval. Run the sync functions in a thread."""

import asyncio
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from arbiterd.git import repository
from arbiterd.git.hook_files import hook_files
from arbiterd.system.paths import expand_home, under, user_home, within
from arbiterd.tools.base import ApprovalRequest, ToolContext, ToolError
from arbiterd.tools.files import tmp_paths
from arbiterd.tools.host import Host, own_code
from arbiterd.tools.scratch import ScratchFolder
from arbiterd.tools.secrets.files import is_secret

_CHOOSE = "Tell the user to choose a folder with /workspace PATH."


@dataclass(frozen=True)
class ResolvedPath:
    """A path with its symlinks resolved. `name` is relative to the workspace if it is inside.

    `scratch` is set if the path is in either /tmp, the conversation's own or the real one. `in_skill` is set if
    it is one of a skill's files and is only to be read, which needs no approval. `is_hook` is set if the user's git
    runs it or obeys it.
    """

    given: str
    path: str
    name: str
    secret: bool
    scratch: ScratchFolder | None = None
    in_skill: bool = False
    is_hook: bool = False

    @property
    def in_own_tmp(self) -> bool:
        return self.scratch is not None and within(self.path, self.scratch.tmp)

    @property
    def outside(self) -> bool:
        return os.path.isabs(self.name) and not (self.in_own_tmp or self.in_skill)

    def with_tmp_note(self, result: str) -> str:
        """Add a note of which /tmp was used to a tool's result, if there could be doubt."""
        if self.scratch is None:
            return result
        return result.removesuffix("\n") + "\n" + tmp_paths.file_note(self.path, self.scratch)

    @property
    def runs_unconfined(self) -> bool:
        return self.is_hook or ".git" in self.path.lower().split("/") or under(self.path, own_code())

    @property
    def warning(self) -> str | None:
        if self.outside and self.secret:
            return "This is outside the workspace and may hold secrets."
        if self.outside:
            return "This is outside the workspace."
        return "This may hold secrets." if self.secret else None

    def approval(
        self, summary: str, detail: str, rules: tuple[str, ...], *, changes: bool = False
    ) -> ApprovalRequest:
        """Return a request that the rules with these names can cover. The first is offered as `always`."""
        runs_code = changes and self.runs_unconfined
        warning = self.warning or ("Git or Arbiter itself runs what is kept here." if runs_code else None)

        def covers(rule: str, pattern: str) -> bool:
            pattern = os.path.expanduser(pattern.removeprefix("./")) or "*"
            subject = self.path if os.path.isabs(pattern) else self.name
            if self.scratch and self.in_own_tmp and (pattern == "*" or within(pattern, "/tmp")):
                as_seen = "/tmp" + self.path.removeprefix(self.scratch.tmp)
                if rule in rules and not (self.secret or runs_code) and fnmatchcase(as_seen, pattern):
                    return True
            if rule not in rules or os.path.isabs(subject) != os.path.isabs(pattern):
                return False
            return subject == pattern or (not (self.secret or runs_code) and fnmatchcase(subject, pattern))

        literal = not re.search(r"[*?[]|^[~\s]|\s$", self.name)
        always = f"{rules[0]}:{self.name}" if literal and not runs_code else None
        syntax, shows_secrets = "diff" if changes else "text", self.secret and not changes
        return ApprovalRequest(
            f"{summary} {self.name}",
            detail,
            syntax,
            warning,
            always,
            covers,
            shows_secrets=shows_secrets,
            read_only=not changes,
            undoable=changes and not warning,
        )

    def recheck(self, context: ToolContext) -> None:
        """Raise `ToolError` if a link was moved while the call waited."""
        if resolve_path(context, self.given, self.scratch, reading=self.in_skill) != self:
            raise ToolError(f"{self.given} is no longer the file that was approved, so nothing was done.")


def workspace(context: ToolContext) -> str:
    if not context.workspace:
        raise ToolError(f"This conversation has no workspace, so nothing was run. {_CHOOSE}")
    if not os.path.isabs(context.workspace) or not os.path.isdir(context.workspace):
        raise ToolError(f"The workspace {context.workspace} is gone, so nothing was run. {_CHOOSE}")
    root = os.path.realpath(context.workspace)
    if is_private(context.host, root, root):
        raise ToolError(f"The workspace {root} is private to Arbiter, so nothing was run. {_CHOOSE}")
    return root


def expanded(context: ToolContext, path: str) -> str:
    return expand_home(path, user_home(context.environment))


async def resolve(
    context: ToolContext, given: str, *, own_tmp_first: bool = False, reading: bool = False
) -> ResolvedPath:
    """Resolve a path that a file tool was given.

    While commands are sandboxed, /tmp/NAME is the conversation's own, unless only the real /tmp has that NAME.
    With `own_tmp_first`, a file that is directly in /tmp is the conversation's own even then.
    """
    path = tmp_paths.without_prefix(given)
    if "/tmp" not in path or (reading and under(os.path.normpath(path), context.skill_folders)):
        return await asyncio.to_thread(resolve_path, context, path, reading=reading)
    scratch = await context.scratch_folder()

    def choose() -> ResolvedPath:
        normal = os.path.normpath(path)
        if within(normal, scratch.tmp):
            scratch.create()
            return resolve_path(context, path, scratch)
        if not tmp_paths.is_ambiguous(normal, workspace(context)) or not context.host.sandbox_program()[0]:
            return resolve_path(context, path, reading=reading)
        takes_over = own_tmp_first and os.path.dirname(normal) == "/tmp"
        if path != given or (tmp_paths.only_real_exists(normal, scratch) and not takes_over):
            return resolve_path(context, path, scratch)
        scratch.create()
        return resolve_path(context, tmp_paths.own_path(normal, scratch), scratch)

    return await asyncio.to_thread(choose)


def resolve_path(
    context: ToolContext, given: str, scratch: ScratchFolder | None = None, *, reading: bool = False
) -> ResolvedPath:
    """Resolve a path of the real file system. Of Arbiter's folders, only the /tmp of `scratch` is open.

    For `reading`, the home's skills are open too.
    """
    root = workspace(context)
    if "\0" in given or len(given) > 4096:
        raise ToolError("That is not a path.")
    written = os.path.join(root, expanded(context, given))
    path = os.path.realpath(written)
    in_own_tmp = scratch is not None and within(path, scratch.tmp)
    in_skill = reading and _is_in_skill(context, path)
    if path != root and not (in_own_tmp or in_skill) and is_private(context.host, root, path):
        raise ToolError(f"{given} is private to Arbiter. No tool can use it.")
    if not path.isprintable() and re.search(r"[\x00-\x1f\ud800-\udfff]", path):
        raise ToolError(f"{path!a} has control characters or bytes that are not UTF-8; use the shell.")
    name = os.path.relpath(path, root) if within(path, root) else path
    secret = is_secret(path) or is_secret(os.path.normpath(written))
    if in_own_tmp:
        return ResolvedPath(given, path, path, secret, scratch)
    if in_skill:
        return ResolvedPath(given, path, name, secret, in_skill=True)
    found = repository.find(root)
    is_hook = found is not None and under(path, hook_files(found, user_home(context.environment)))
    scratch = scratch if tmp_paths.is_ambiguous(path, root) else None
    return ResolvedPath(given, path, name, secret, scratch, is_hook=is_hook)


def _is_in_skill(context: ToolContext, path: str) -> bool:
    """A skill's folder may be in a hidden one, but opens nothing that is hidden within it."""
    if not under(path, context.skill_folders):
        return False
    return not under(path, [each for each in context.host.hidden if under(each, context.skill_folders)])


def is_private(host: Host, root: str, path: str) -> bool:
    """Say whether a real path is closed to a conversation whose workspace is `root`."""
    if (task := host.task_folder(root)) and within(path, task):
        return False
    # A process's files include its environment and memory, so the keys. Some file systems ignore case.
    hidden = under(path.lower(), [each.lower() for each in host.hidden])
    return hidden or bool(re.match(r"/proc($|/\d+($|/))", path))
