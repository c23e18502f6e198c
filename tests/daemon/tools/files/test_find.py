"""`search` and `list` give the same results through ripgrep and through git."""

import base64
import os
import random
import re
import shutil
import subprocess
from fnmatch import fnmatchcase

import pytest

from arbiterd.tools.base import ToolError
from arbiterd.tools.files import finding, search_programs, selection
from arbiterd.tools.files.selection import FileQuery
from arbiterd.tools.secrets.masking import MASK
from tests.support.tools import running
from tests.support.waiting import eventually

needs_ripgrep = pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")
NOTHING = [
    "Nothing was found.",
    "[Ignored files were skipped. To look in them, give their folder or name as `path`.]",
]


class Tree:
    def __init__(self, root, program=None):
        self.root, self.program, self.hidden = root, program, [str(root / "pri[v]ate")]

    def make(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def query(self, path, glob):
        return FileQuery(str(self.root), os.path.normpath(self.root / path), self.hidden, glob)

    async def search(self, pattern, path="", glob="", max_chars=30_000):
        found = await finding.search_files(self.query(path, glob), pattern, max_chars, 30, unmask=False)
        return found.split("\n")

    async def list(self, glob, path=""):
        return (await finding.list_files(self.query(path, glob), 30_000, 30)).split("\n")


@pytest.fixture(params=[pytest.param("rg", marks=needs_ripgrep), "git"])
def tree(request, tmp_path, monkeypatch):
    only = {request.param: shutil.which(request.param), "git": shutil.which("git")}
    monkeypatch.setattr(search_programs, "find_program", lambda name, outside: only.get(name))
    (root := tmp_path.resolve() / "tree").mkdir()
    return Tree(root, request.param)


async def test_what_is_ignored_secret_private_or_linked_is_skipped(tree):
    skipped = [
        "build/out.py",
        "a.log",
        "src/gen/x.py",
        "node_modules/p/dist/i.js",
        "pri[v]ate/a",
        "../beside.py",
    ]
    tree.make(dict.fromkeys([*skipped, "src/b.c", ".github/c", ".env", "src/.ssh/config"], "needle"))
    tree.make({"src/a.py": "x = 1\nneedle = 2\n", "bin": b"\0needle", "../.gitignore": "*"})
    tree.make(
        {".gitignore": "build/\r\n*.log\r\n/src/gen\r\ndist\r\n!.env\r\n!pri*\r\n!node_modules\r\n!*.c\r\n"}
    )
    (tree.root / "link.py").symlink_to("../beside.py")
    withheld = "[Not searched, as they may hold secrets: .env, src/.ssh]"
    assert await tree.search("ne+dle") == [
        ".github/c:1:needle",
        "src/a.py:2:needle = 2",
        "src/b.c:1:needle",
        withheld,
    ]
    assert await tree.search("absent") == [*NOTHING, withheld]
    assert await tree.search("needle", glob="*.log") == NOTHING
    assert await tree.search("needle", path="src", glob="*.py") == ["src/a.py:2:needle = 2"]
    for path, name in zip(("build", "a.log", "src/gen", "node_modules/p"), skipped, strict=False):
        assert await tree.search("needle", path=path) == [f"{name}:1:needle"]
    assert await tree.search("needle", path="../", glob="*/pri*") == NOTHING
    names = await finding.workspace_files(str(tree.root), tree.hidden)
    assert names == [".env", ".github/c", ".gitignore", "bin", "src/a.py", "src/b.c"]


async def test_globs(tree):
    tree.make(
        dict.fromkeys(["a.py", "src/a.py", "src/b.h", "src/[id] x/c.py", "lib/src/d.py", "-e\nf.txt"], "")
    )
    for (glob, path), names in {
        ("*.py", ""): ["a.py", "lib/src/d.py", "src/[id] x/c.py", "src/a.py"],
        ("./src/*.{py,h}", ""): ["src/a.py", "src/b.h"],
        ("src/**/*.py", ""): ["src/[id] x/c.py", "src/a.py"],
        ("**/src/?.py", ""): ["lib/src/d.py", "src/a.py"],
        ("lib/", ""): ["lib/src/d.py"],
        ("*", "src/[id] x"): ["src/[id] x/c.py"],
        ("/*.py", "src"): ["src/a.py"],
        ("!*.py", "src"): ["src/b.h"],
        ("*.txt", ""): ["-e", "f.txt"],
        ("{src/b*,d.py}", ""): ["lib/src/d.py", "src/b.h"],
        ("absent/*", ""): NOTHING,
        ("lib", ""): NOTHING,
        ("*.none", ""): NOTHING,
    }.items():
        assert await tree.list(glob, path) == names, glob
    with pytest.raises(ToolError, match="alternatives"):
        await tree.list("{a,b}" * 40)


@pytest.mark.parametrize("most_candidates", [2, 2000])
async def test_a_glob_lists_just_those_of_all_files_that_fit_it(tree, monkeypatch, most_candidates):
    monkeypatch.setattr(selection, "_MOST_CANDIDATES", most_candidates)
    rng = random.Random(most_candidates)
    parts = ["a", "b.c", "!c", "#d.c", "e f ", "[g].c", "h*", "i\\j.c", "{k}", "é:.c", "l\t.h"]
    folders = ["", *("".join(f"{each}.c/" for each in rng.sample(parts, 1 + n % 2)) for n in range(12))]
    tree.make({f"{folder}{name}": "" for folder in folders for name in rng.sample(parts, 5)})
    rules = ["b.c", "/a*", "*.c/", "!*.h", "!b.c", "e*", "*c"]
    tree.make({f"{folder}.gitignore": "\n".join(rng.sample(rules, 2)) for folder in folders[1::2]})
    tree.make({".gitignore": "b.c.c/\n/a\nh*"})
    everything = await finding.workspace_files(str(tree.root), tree.hidden)
    for glob in ("*.c", "*.h", "a", "b*", "*c", "?d.c", "e*", "*[*]", "*:.c", "*j.c"):
        expected = [each for each in everything if fnmatchcase(os.path.basename(each), glob)]
        assert await tree.list(glob) == (expected or NOTHING), glob


async def test_patterns_mean_what_they_do_in_python(tree):
    lines = [
        "first",
        "def f(x):",
        "abab",
        "café",
        "CAFÉ au lait",
        "<b>-e</b>",
        'a/"b"',
        "",
        "aaa",
        "日本語 x",
    ]
    tree.make({"a": "\r\n".join(lines) + "\r\n", "b": "\n".join(lines)})
    patterns = [
        r"(?<=def )\w+",
        r"^(?!.*a)\w",
        r"(ab)\1",
        r"(?P<n>a)(?P=n)",
        r"^caf.$",
        r"(?i)café",
        r"^\w+$",
    ]
    patterns += [r"\Aa", r"b\Z", r"^a{,3}$", r"\<b\>", "-e", r"a\/\"", r"\):$", r"\b語|本", r"^$", r"t\s+d"]
    for pattern in patterns:
        numbers = [n for n, line in enumerate(lines, 1) if re.search(pattern, line)]
        expected = [f"{name}:{n}:{lines[n - 1]}" for name in "ab" for n in numbers]
        assert await tree.search(pattern) == (expected or NOTHING), pattern
    with pytest.raises(ToolError, match="not a regular expression"):
        await tree.search("(")


async def test_text_that_cannot_be_searched_is_named(tree):
    tree.make(
        {each: "needle café\r\n".encode(each) for each in ("latin-1", "utf-16", "utf-16-be", "utf-16-le")}
    )
    tree.make({"logo.png": b"\x89PNG\r\n\x1a\n\0needle", "crash.log": b"fine\n" * 2000 + b"\0\0\nneedle\n"})
    *found, note = await tree.search("needle", glob="!*.log")
    assert found[0] == "latin-1:1:needle caf\ufffd"
    if tree.program == "rg":
        assert found[1:] == ["utf-16:1:needle café"] and note.endswith(": latin-1, utf-16-be, utf-16-le]")
    else:
        assert note.endswith(": latin-1, utf-16, utf-16-be, utf-16-le]")
    assert (await tree.search("(?<!x)needle", glob="latin-1"))[0] == found[0]
    assert (await tree.search("needle", glob="*.log"))[-1].endswith(": crash.log]")
    assert (await tree.search("needle", path="crash.log"))[0] == "crash.log:2002:needle"
    assert "Not UTF-8" in (await tree.search("needle", path="logo.png"))[-1]


async def test_a_large_folder_gets_notes_that_tell_nothing_of_its_secrets(tree):
    tree.make({f"many/{n}": "hay\n" * 20 for n in range(1100)} | {".env": "PIN=1234"})
    assert await tree.search("PIN=1") == await tree.search("PIN=2")
    *found, more, not_utf8, secrets = await tree.search("hay", max_chars=500)
    assert (
        20 < len(found) < 50 and "There is more" in more and "not UTF-8" in not_utf8 and "secrets" in secrets
    )


async def test_lines_are_found_and_masked_anywhere_in_a_long_file(tree):
    key = base64.encodebytes(random.Random(1).randbytes(300)).decode()
    pem = f"-----BEGIN PRIVATE KEY-----\n{key}-----END PRIVATE KEY-----\n"
    tree.make({"long": "hay and straw\n" * 200_000 + pem + "é" * 5000 + "needle" + "z" * 5000})
    assert await tree.search(re.escape(key[80:100])) == [f"long:200003:{MASK}"]
    assert await tree.search("needle") == [f"long:200009:{'é' * 150}needle{'z' * 144}"]


async def test_no_settings_or_ignore_file_makes_the_program_run_or_read_more(tree, monkeypatch):
    ran = tree.root.parent / "ran"
    tree.make({"a": "needle", "sub/PIN=1234": "needle", ".ignore": "*", "../pin": "PIN=1234"})
    tree.make(
        {"run": f"#!/bin/sh\ntouch {ran}\n", "rc": f"--pre={tree.root}/run", ".gitattributes": "* diff=x"}
    )
    (tree.root / "run").chmod(0o755)
    subprocess.run(["git", "init", "-q"], cwd=tree.root, check=True)
    for name in ("core.fsmonitor", "diff.x.textconv", "core.pager"):
        subprocess.run(["git", "config", name, tree.root / "run"], cwd=tree.root, check=True)
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(tree.root / "rc"))
    tree.make({"sub/other": ""})
    (tree.root / "sub/.gitignore").symlink_to("../../pin")
    assert await tree.search("needle") == ["a:1:needle", "sub/PIN=1234:1:needle"]
    tree.make({".rgignore": "*"})
    assert len(await tree.search("needle")) == 2
    assert not ran.exists()


@needs_ripgrep
async def test_the_tools_ask_outside_the_workspace_and_leave_no_process(use, home):
    Tree(home.work).make({"src/a.py": "needle"})
    assert (await use("search", pattern="needle")).text == "src/a.py:1:needle"
    assert (await use("list", glob="*.py")).text == "src/a.py"
    assert await use.asks("search", pattern="x", path="..")
    os.mkfifo(home.work / ".gitignore")
    home.configure(tables="[tools]\ntimeout_seconds = 0.3")
    assert "time limit" in (await use("search", pattern="x")).text
    await eventually(
        lambda: (
            not [
                pid
                for pid in running("--no-require-git")
                if os.path.realpath(f"/proc/{pid}/cwd") == str(home.work)
            ]
        )
    )
