"""These tests check the paths that the docs name, and what docs/architecture.md says and shows."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

from tests.support.script import call

ROOT = Path(__file__).parents[2]
PACKAGES = ("protocol/arbiter_protocol", "arbiterd/arbiterd", "clients/arbiter_clients")
FOLDERS = ("arbiterd", "clients", "docs", "protocol", "systemd", "tests", ".ci")
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
ARCHITECTURE = ROOT / "docs" / "architecture.md"
USERS_FILES = {"app/main.py", "masking.py", "secrets.py"}  # Examples name these.


def without_code_blocks(path):
    return re.sub(r"(?s)```.*?```", "", path.read_text())


def names_our_path(word, page):
    if word in USERS_FILES:
        return False
    is_in_our_folder = "/" in word and (page == ARCHITECTURE or word.split("/")[0] in FOLDERS)
    return is_in_our_folder or bool(re.search(r"\w\.(py|lua|sql)$", word))


def test_every_path_in_the_docs_and_in_comments_exists():
    paths = [each for folder in FOLDERS for each in (ROOT / folder, *(ROOT / folder).rglob("*"))]
    parts = [each.relative_to(ROOT).parts for each in paths]
    endings = {"/".join(each[start:]) for each in parts for start in range(len(each))}
    sources = [each for package in PACKAGES for each in (ROOT / package).rglob("*.py")]
    named = [
        (page.name, word)
        for page in PAGES + sources
        for word in re.findall(r"`([\w./-]+)`", without_code_blocks(page))
        if names_our_path(word, page)
    ]
    assert len(named) > 100
    assert [(page, word) for page, word in named if word.rstrip("/") not in endings] == []


def test_the_map_has_every_package():
    the_map = ARCHITECTURE.read_text().split("\n## ")[1]
    packages = [each.parent.name for top in PACKAGES[1:] for each in (ROOT / top).glob("*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in the_map] == []


def test_a_class_name_means_one_thing():
    sources = [each.read_text() for package in PACKAGES for each in (ROOT / package).rglob("*.py")]
    names = Counter(re.findall(r"(?m)^ *class _?(\w+)[(:]", "\n".join(sources)))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_examples_add_a_tool_a_method_and_a_slash_command(home, model, terminal, tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc.*"))
    for path, code in re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", ARCHITECTURE.read_text()):
        (tmp_path / path).write_text(code)
    search_path = os.pathsep.join(str((tmp_path / package).parent) for package in PACKAGES)
    home.start(PYTHONPATH=search_path)
    model.script(call("clock", utc=True))

    window = terminal(f"PYTHONPATH={search_path} arbiter attach")
    window.wait_for("Message index")
    window.enter("What time is it?")
    window.wait_for("echo: It is")
    home.run("arbiterctl", "call", "turn.wait", '{"conversation_id": 1, "turn_id": 1}')
    window.enter("/count")
    window.wait_for("There are 4 entries.")
    called = home.run("arbiterctl", "call", "conversation.count", '{"conversation_id": 1}')
    assert json.loads(called.stdout) == {"entries": 4}
