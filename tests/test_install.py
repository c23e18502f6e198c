"""The installed programs answer with the embedded model, far from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from arbiterd.providers.local import FALLBACK_MODEL
from tests.support.home import BIN

ROOT = Path(__file__).parents[1]


@pytest.mark.torture
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_arbiter_send_answers_once_installed(source, home, tmp_path):
    if not (uv := shutil.which("uv", path=f"{BIN}:{os.environ['PATH']}")):
        pytest.skip("uv is not installed")

    def run(*command):
        done = subprocess.run(command, cwd=home.work, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
        address = next(tmp_path.glob("*.whl")).as_uri()
    else:
        run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        address = f"git+{(tmp_path / 'clone').as_uri()}"
    run(uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run(uv, "pip", "install", "--python", tmp_path / "venv", f"arbiter-daemon[local] @ {address}")
    (home.path / "config.toml").write_text(f'model = "{FALLBACK_MODEL}"\nauto_title = false')
    assert "Paris" in run(tmp_path / "venv/bin/arbiter", "send", "What is the capital of France?")
    assert os.fsencode(tmp_path / "venv") in Path(f"/proc/{home.pid()}/cmdline").read_bytes()
