"""Runs the examples in docs/plugins.md."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def output(home, *command):
    return subprocess.run(
        command, cwd=home.work, stdout=subprocess.PIPE, text=True, check=True, timeout=60
    ).stdout


@pytest.mark.skipif(not shutil.which("socat"), reason="socat is not installed")
def test_the_socat_example_starts_a_conversation(daemon):
    [script] = examples("sh")
    assert json.loads(output(daemon, "sh", "-c", script))["result"]["title"] == "From socat"


def test_the_python_examples_print_the_reply(daemon):
    printed = [output(daemon, sys.executable, "-c", script, "Hello") for script in examples("python")]
    assert printed == ["echo: Hello\n"] * 2
