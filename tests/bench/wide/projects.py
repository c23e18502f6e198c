"""Work on a git project: permissions, commands, diffs, rewinding, jobs, skills, hooks, tasks and the inbox."""

import asyncio
import random
from functools import partial

from tests.bench import corpus
from tests.bench.screen import Screen
from tests.bench.script import Script
from tests.bench.wide import imports, work
from tests.bench.wide.suite import interface
from tests.support.git import commit_all

_HOOK = '[[hooks]]\non = "before_tool"\ntool = "list"\ncommand = "true"\n'
_ESCAPE = "\x1b"


def make_project(ours):
    """Make a project of the home's size, with a tenth as many files in `changed` and a skill for every fifty."""
    rng, count = random.Random(7), 5000 if ours.is_large else 50
    files = {f"src/{n % 70}/part{n}.txt": corpus.block(rng) for n in range(count)}
    files |= {f"changed/{n}.txt": f"{corpus.block(rng)}\n" for n in range(count // 10)}
    for n in range(count // 50):
        files[f".agents/skills/skill-{n}/SKILL.md"] = f"---\ndescription: Does job {n}\n---\nDo it."
    return str(commit_all(ours.work / "project", files))


async def _change_files(ours, thread, word="amended"):
    await ours.tool_turn(thread, [ours.shell(f"sed -i '1i {word}' changed/*")])


async def _wait_for_index(ours):
    """An import is indexed in the background, which would slow the next step."""
    while (await ours.link.call("conversation.search", query="zebrawood"))["indexing"]:
        await asyncio.sleep(0.05)


async def prepare_approval(ours):
    """Return a script whose turn waits for the approval of one command."""
    await ours.mock.prepare(script := Script(seed=10), [ours.shell("touch approved")])
    return script


async def changed_task(ours, project, word):
    task = await ours.link.new_thread(cwd=project, isolate=True)
    await _change_files(ours, task, word)
    return task


@interface
async def through_project_socket(ours, step):
    """work on a git project, by JSON-RPC calls"""
    link, project = ours.link, make_project(ours)
    thread = await link.new_thread(cwd=project)

    def on(method, conversation=thread, **params):
        return link.call(method, conversation_id=conversation, **params)

    async def find_file(query):
        while not (found := await on("files.search", query=query))["paths"]:
            assert found["listing"]

    async def own_command():
        await on("shell.run", command="cat changed/*")
        while (await on("conversation.history", limit=1))["entries"][0]["role"] != "shell":
            await asyncio.sleep(0.002)

    await step("change permissions", on("conversation.update", permissions="auto"))
    await step("first turn", link.turn(thread, work.SHORT))
    await step("next turn", link.turn(thread, work.SHORT))
    assert (await step("list skills", on("skill.list")))["skills"]
    await step("first @ search", find_file("part1"))
    await step("next @ search", find_file("part4"))
    assert (await step("read an @ file", on("files.read_mentions", paths=["changed/0.txt"])))["attachments"]
    await step("! command", own_command())
    await step("first turn that changes files", _change_files(ours, thread))
    await step("next such turn", _change_files(ours, thread))
    assert (await step("diff", on("conversation.diff")))["files"]
    await step("revert a file", on("diff.revert", path="changed/0.txt"))
    [first] = (await on("conversation.history", after=0, limit=1))["entries"]
    assert (await step("rewind", on("files.restore", since=first["id"], checkpoints=True)))["restored"]
    job = ("shell", {"command": "echo ready; sleep 600", "background": True, "timeout": 0.01})
    await step("turn that starts a job", ours.tool_turn(thread, [job]))
    [running] = (await step("list jobs", on("job.list")))["jobs"]
    await step("turn beside that job", link.turn(thread, Script(seed=9)))
    await step("stop the job", link.call("job.stop", job_id=running["id"]))
    ours.more_settings += _HOOK
    ours.environment()
    await step("turn with a hook", ours.tool_turn(thread, [("list", {"path": "changed"})]))
    task = await step("new task", link.new_thread(cwd=project, isolate=True))
    await step("task's turn that changes files", _change_files(ours, task))
    assert (await step("task's diff", on("conversation.diff", task)))["files"]
    assert (await step("inbox", link.call("inbox.list")))["items"]
    await step("list tasks", link.call("task.list"))
    for program in imports.FORMATS:
        importing = link.call("history.import", paths=[imports.history_file(ours, program)])
        assert (await step(f"import from {program}", importing))["created"]
        await _wait_for_index(ours)
    await step("land", on("conversation.land", task))


@interface
async def through_project_cli(ours, step):
    """work on a git project, by arbiterctl"""
    ctl, task = partial(ours.run, "arbiterctl"), await changed_task(ours, make_project(ours), "amended")
    assert await step("inbox", ctl("inbox"))
    assert "amended" in await step("task's diff", ctl("diff", task))
    await step("import from pi", ctl("import", imports.history_file(ours, "pi")))
    await _wait_for_index(ours)
    await step("land", ctl("land", task))


@interface
async def through_project_terminal(ours, step):
    """work on a git project in the terminal client, from the last key to the result on screen"""
    task = await changed_task(ours, make_project(ours), "zebrawood")
    await ours.link.turn(task, work.SHORT)
    async with Screen.open(ours, ours.terminal(task)) as screen:

        async def enter(name, line, word, last_key="\r"):
            screen.type(line)
            await asyncio.sleep(0.3)
            await step(name, screen.after(last_key, word))
            await asyncio.sleep(0.2)

        await screen.shows(work.SHORT.last_word)
        await enter("! command", "!echo $((6 * 7007))", "42042")
        await enter("task's diff", "/diff", "zebrawood")
        screen.type(_ESCAPE)
        await asyncio.sleep(0.3)
        await enter("land", "/land", "Landed")
