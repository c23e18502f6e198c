import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from arbiter_protocol.errors import ArbiterError
from arbiter_protocol.methods.conversations import Update
from arbiter_protocol.methods.mentions import ReadMentions, SearchFiles
from arbiterd.mentions.search import NameQuery
from arbiterd.mentions.search_child import NameIndex, _Workspace
from arbiterd.tools.secrets.masking import MASK

PNG = b"\x89PNG\r\n\x1a\n\0\0"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("readme", "README.md"),
        ("fork", "kernel/fork.c"),
        ("schedcore", "kernel/sched/core.c"),
        ("pane", "ui/panes/pane.py"),
        ("sched", "kernel/sched/"),
        ("./kernel/sched/", "kernel/sched/core.c"),
        ("my no", "docs/my notes.md"),
        ("日本", "docs/日本語.md"),
        ("", "docs/"),
    ],
)
def test_the_best_match_is_the_one_a_person_means(query, best):
    names = [
        ".gitignore",
        "README.md",
        "docs/a.readme",
        "docs/my notes.md",
        "docs/日本語.md",
        "docs/\x1b[2J",
        "x\udcff",
    ]
    names += ["ui/panes/pane.py", "tests/sch_red_core.sh"]
    names += ["fs/inode_fork.c", "kernel/fork.c", "kernel/sched/core.c", "kernel/sched/core_sched.c"]
    found = NameIndex(names).best(query, 20)
    assert found[0] == best and all(map(str.isprintable, found))


async def test_the_search_follows_the_workspace(chat, home):
    async def search(query, **fields):
        found = await chat.call(SearchFiles, query, **fields)
        while found.listing:
            await asyncio.sleep(0.01)
            found = await chat.call(SearchFiles, query)
        return found.paths

    write(home.work, {".gitignore": "build/", "build/main.o": "", "src/main.py": ""})
    assert await search("main") == ["src/main.py"]
    write(home.work, {"main.c": ""})
    assert await search("main", refresh=True) == ["main.c", "src/main.py"]
    assert await search("") == ["main.c", "src/", ".gitignore"]
    await chat.call(Update, cwd=str(home.work.parent))
    assert await search("config.toml") == []
    await chat.call(Update, cwd="")
    with pytest.raises(ArbiterError, match="no workspace"):
        await search("main")


def test_a_list_that_was_made_ahead_answers_while_the_next_is_made(tmp_path):
    write(tmp_path, {"main.c": ""})
    workspace, root = _Workspace(), str(tmp_path.resolve())
    with ThreadPoolExecutor(1) as thread:

        def search(query, refresh):
            """No listing can finish during the search, and each has finished after it."""
            thread.submit((answered := threading.Event()).wait)
            found = workspace.search(NameQuery(root, (), query, 10, refresh), thread)
            answered.set()
            thread.submit(lambda: None).result()
            return found.paths, found.listing

        assert search("", refresh=False) == ([], True)
        assert search("main", refresh=True) == (["main.c"], True)


async def test_each_kind_of_file_is_attached_or_says_why_not(chat, home):
    write(home.work.parent, {"outside.txt": "outside"})
    write(
        home.work,
        {
            "a b.py": f"\ufeffkey = 'ghp_{'a1B2' * 9}'\r\n",
            "src/shot.png": PNG,
            "long.log": "123456789\n" * 200_000,
            "a.out": b"\x7fELF\0",
            "latin.txt": b"caf\xe9",
            ".env": "PASSWORD=1",
        },
    )
    (home.work / "innocent").symlink_to(".env")
    (home.work / "away").symlink_to("../outside.txt")
    paths = ["a b.py", "a b.py),", "src", "src/shot.png?", "long.log", "latin.txt", "../outside.txt"]
    refused = {
        "a.out": "neither UTF-8 text nor an image",
        ".env": "secrets",
        "innocent": "secrets",
        "away": "leads out",
        str(home.path / "config.toml"): "private to Arbiter",
        "/dev/null": "Not a regular file",
    }
    read = await chat.call(ReadMentions, [*paths, *refused, "property", "...", "a\0"])
    files = {each.name: each.data for each in read.attachments}
    assert list(files) == ["a b.py", "src/", "src/shot.png", "long.log", "latin.txt", "../outside.txt"]
    assert files["a b.py"].startswith(f"key = '{MASK}'\n".encode())
    assert files["src/"].endswith(b"\nsrc/shot.png") and files["src/shot.png"] == PNG
    assert len(files["long.log"]) < 101_000 and files["long.log"].endswith(b"use read with offset 10001.]")
    assert files["latin.txt"].startswith(b"[This file is not UTF-8.")
    assert read.warnings[0] == "long.log is long, so only its first 10,000 lines were attached."
    for warning, (name, why) in zip(read.warnings[1:], refused.items(), strict=True):
        assert warning.startswith(f"{name} was not attached") and why in warning
    assert read.missing == ["property", "...", "a\0"]
