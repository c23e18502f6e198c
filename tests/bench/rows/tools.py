"""Single tool calls, timed as a model waits for them: from its call to the request that brings the result."""

import statistics
from functools import partial

from tests.bench import large_tree
from tests.bench.peers.codex import Codex
from tests.bench.run import group, in_large_tree, timed_program, with_reference
from tests.bench.table import OURS, QUARTER, Goal, Row

_WORD, _GLOB, _WIDE_GLOB = "textsearch_unregister", "*.rs", "*.c"


async def _beside_ripgrep(run, ours, call, *options, is_cut=False):
    """With `is_cut`, the result has room for only the first of the lines that ripgrep prints."""
    thread, printed = await ours.link.new_thread(), []

    async def ripgrep():
        seconds, output = await timed_program(ours.ripgrep(), *options, cwd=ours.work)
        printed[:] = sorted(output.splitlines())[: 500 if is_cut else None]
        return seconds

    async def tool():
        _, [step] = await run.tool_turn(ours, thread, [call])
        assert set(printed) <= set(step.result.splitlines()), f"{call} gave {step.result[:500]!r}"
        return step.seconds

    return await run.alternately(7, {"ripgrep": ripgrep, OURS: tool})


@group
@with_reference
@in_large_tree
async def find(run):
    """the search and list tools, beside ripgrep"""
    async with run.arbiter(project=large_tree.fresh()) as ours:
        values = await _beside_ripgrep(run, ours, ours.search(_WORD), "-n", _WORD)
        yield Row("`search` for a word, large tree (ms)", values, Goal(1.25, relative=True))
        values = await _beside_ripgrep(run, ours, ("list", {"glob": _GLOB}), "--files", "--glob", _GLOB)
        yield Row("`list` with a glob, large tree (ms)", values, Goal(1, relative=True, plus=50))
        call, options = ("list", {"glob": _WIDE_GLOB}), ("--files", "--glob", _WIDE_GLOB)
        values = await _beside_ripgrep(run, ours, call, *options, is_cut=True)
        yield Row("The same with 32,000 matches (ms)", values, Goal(1, relative=True, plus=50))
    async with run.arbiter() as ours:
        (ours.work / "notes.txt").write_text(f"{_WORD}\n")
        values = await _beside_ripgrep(run, ours, ours.search(_WORD), "-n", _WORD)
        yield Row("`search`, one file in the workspace (ms)", values, Goal(15))


@group
@with_reference
@in_large_tree
async def sandbox(run):
    """a sandboxed command, beside `codex sandbox`"""
    tree = large_tree.fresh()

    async def later_commands():
        calls = [ours.shell("cat /proc/1/comm"), *[ours.shell("true")] * 9]
        _, [first, *later] = await run.tool_turn(ours, thread, calls)
        assert first.result.strip() == "bwrap", f"the command was not sandboxed: {first.result}"
        assert {each.result for each in later} == {"(no output)"}, later
        return statistics.median(each.seconds for each in later)

    async def codex_sandbox(codex):
        command, environment = codex.sandboxed("true"), codex.full_environment()
        return statistics.median(
            [(await timed_program(*command, cwd=tree, env=environment))[0] for _ in range(5)]
        )

    async with run.arbiter(project=tree) as ours:
        thread, measures = await ours.link.new_thread(), {OURS: later_commands}
        if Codex in run.kinds:
            measures["`codex sandbox`"] = partial(codex_sandbox, run.peer(Codex, tree))
        values = await run.alternately(5, measures)
    yield Row("A sandboxed `true` after a turn's first command, large tree (ms)", values, QUARTER)
