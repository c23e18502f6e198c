"""An agent works in an npm project from the install to the commit, in a terminal, for two approvals."""

import base64
import hashlib
import io
import json
import re
import shutil
import tarfile
import threading
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.git import commit_all, needs_git, sh
from tests.support.script import Say, call
from tests.support.tools import needs_bubblewrap

pytestmark = [
    needs_git,
    needs_bubblewrap,
    pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed"),
]

SERVER = """#!/usr/bin/env node
require('http').createServer((_, reply) => reply.end(require('fs').readFileSync('index.html'))).listen(5173)
"""
PROJECT = {
    ".gitignore": "node_modules\n",
    "index.html": '<h1>Count in ones</h1><script type="module" src="/src/main.js"></script>\n',
    "src/main.js": "import { next } from './counter.js'\nconsole.log(next(0))\n",
    "src/counter.js": "export const next = (n) => n + 1\n",
}
TEST = "import assert from 'node:assert'\nimport { next } from './counter.js'\nassert.equal(next(0), 2)\n"
EDITS = [
    ("write", {"path": "src/step.js", "content": "export const step = 2\n"}),
    ("write", {"path": "src/counter.test.js", "content": TEST}),
    (
        "edit",
        {"path": "src/counter.js", "old": "n + 1\n", "new": "n + step\nimport { step } from './step.js'\n"},
    ),
    ("edit", {"path": "src/main.js", "old": "next(0)", "new": "next(2)"}),
    ("edit", {"path": "index.html", "old": "ones", "new": "twos"}),
]


@pytest.fixture
def registry(tmp_path):
    """The address of a registry on loopback. Its one package, `dev-server`, serves index.html on port 5173."""
    about = {"name": "dev-server", "version": "1.0.0", "bin": {"dev-server": "serve.js"}}
    with tarfile.open(tmp_path / "package.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(about), "serve.js": SERVER}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512((tmp_path / "package.tgz").read_bytes()).digest()).decode()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        version = about | {"dist": {"tarball": f"{url}/package.tgz", "integrity": f"sha512-{digest}"}}
        (tmp_path / "dev-server").write_text(
            json.dumps({"name": "dev-server", "versions": {"1.0.0": version}})
        )
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield url
        server.shutdown()


def work_for_a_day(home, model, terminal, server, version, npmrc=""):
    scripts = {"dev": server, "test": "node --test"}
    package = json.dumps({"type": "module", "scripts": scripts, "devDependencies": {server: version}})
    settings = f"audit=false\nfund=false\nupdate-notifier=false\n{npmrc}"
    work = commit_all(home.work, PROJECT | {"package.json": package, ".npmrc": settings})
    sh(work, "git config user.name T && git config user.email t@example.com")
    model.script(
        call("shell", command="npm install", network=True),
        call("shell", command="npm run dev", background=True, timeout=60),
        call("fetch", url="http://localhost:5173/"),
        Say(calls=EDITS),
        call("shell", command="npm test && curl -s localhost:5173"),
        call("shell", command="git add -A && git commit -m 'Count in twos'"),
        Say("It counts in twos."),
        call("shell", command="rm -rf src"),
        Say("Tidied."),
    )
    window = terminal()
    window.wait_for("Message index")
    window.enter("Make it count in twos")
    window.wait_for("It may also use the network")
    window.keys("C-g", "y")
    window.wait_for("auto for this conversation")
    window.keys("C-g", "c")
    screen = window.wait_for("It counts in twos.")

    results = home.sql("SELECT status, text FROM entries WHERE role = 'tool' ORDER BY id")
    assert {status for status, _ in results} == {"complete"}, results
    assert "Count in ones" in results[2][1] and "Count in twos" in results[-2][1]
    assert home.sql("SELECT count(*) FROM approvals") == [(2,)]
    assert len(sh(work, "git show --format= --name-only -- src index.html").split()) == 5
    address = re.search(r"job 1 (http://127\.0\.0\.1:\d+) \(its port 5173\)", screen)[1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
        assert b"Count in twos" in page.read()

    window.enter("Tidy up")
    window.wait_for("Tidied.")
    window.wait_gone("Esc stops")
    assert not (work / "src").exists()
    (work / "mine.txt").write_text("This is saved between turns, while the server runs.")
    window.enter("/rewind")
    window.wait_for("Rewind to before which message?")
    window.keys("Enter")
    assert "? restore src/counter.js" in window.wait_for("Put back 4 files")
    window.keys("y")
    assert "? mine.txt" in window.wait_for("1 file changed between turns")
    window.keys("n")
    assert "/jobs stop 1" in window.wait_for("Restored 4 files")
    assert sh(work, "git status --short") == "?? mine.txt"


def test_a_days_work_takes_two_approvals_and_a_deletion_is_undone(home, model, terminal, registry):
    work_for_a_day(home, model, terminal, "dev-server", "1.0.0", f"registry={registry}\n")


@pytest.mark.torture
def test_the_same_with_vite_from_the_real_registry(home, model, terminal):
    work_for_a_day(home, model, terminal, "vite", "^6")
