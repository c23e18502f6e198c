import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from arbiter_clients import service
from tests.support.home import BIN
from tests.support.programs import ctl, executable, rpc

# Stands in for a user manager: it runs the installed unit's command on its socket.
SYSTEMCTL = f"""#!{sys.executable}
import os, pathlib, shlex, subprocess, sys, time
folder = pathlib.Path(os.environ["XDG_CONFIG_HOME"], "systemd/user")
verb, *units = sys.argv[2:]
if verb == os.environ.get("FAILING"):
    sys.exit("Failed to connect to bus")
values = lambda unit, key: [
    line.partition("=")[2] for line in (folder / unit).read_text().splitlines() if line.startswith(key + "=")
]
if verb == "enable":
    (folder / "default.target.wants").mkdir(exist_ok=True)
    for unit in units:
        (folder / "default.target.wants" / unit).symlink_to(folder / unit)
if verb == "start":
    [path] = values(units[0].replace(".service", ".socket"), "ListenStream")
    pathlib.Path(path).unlink(missing_ok=True)
    variables = ["-E" + shlex.split(each)[0] for each in values(units[0], "Environment")]
    command = ["systemd-socket-activate", "-l", path, *variables, *shlex.split(values(units[0], "ExecStart")[0])]
    with open(folder.parent / "journal", "w") as journal:
        subprocess.Popen(command, stdout=journal, stderr=journal, start_new_session=True)
    while not (folder.parent / "journal").read_text():
        time.sleep(0.01)
"""
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture(autouse=True)
def manager(home, tmp_path, monkeypatch):
    executable(tmp_path / "bin/systemctl", SYSTEMCTL)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def under_systemd(pid):
    return b"LISTEN_FDS=1" in Path(f"/proc/{pid}/environ").read_bytes()


def verify(units, tmp_path):
    command = ["systemd-analyze", "verify", "--user", "--recursive-errors=no", *units]
    environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


@needs_systemd
def test_the_shipped_units_are_valid(tmp_path):
    (tmp_path / ".local").mkdir()
    (tmp_path / ".local/bin").symlink_to(BIN)
    verify(sorted((Path(__file__).parents[3] / "systemd").iterdir()), tmp_path)


@needs_systemd
def test_each_home_gets_valid_units_of_its_own(home, tmp_path):
    first = ctl(home, "service", "install", "--no-enable")["units"]
    odd = {"ARBITER_HOME": str(home.work / 'a "b" 100% $c')}
    second = ctl(home, "service", "install", "--no-enable", **odd)["units"]
    assert Path(first[0]).name == "arbiterd.service" and not set(first) & set(second)
    verify(first + second, tmp_path)
    assert ctl(home, "service", "uninstall", **odd)["units"] == second
    assert sorted(map(str, service.folder().iterdir())) == first


@needs_systemd
def test_install_takes_over_clients_start_no_rival_and_uninstall_hands_back(home):
    home.start("--database", home.work / "other.db", ARBITER_COMPACT_THRESHOLD="0.5", BOX_KEY="sesame")
    rpc("conversation.create", title="Kept")
    unit = Path(ctl(home, "service", "install")["units"][0]).read_text()
    assert "ARBITER_COMPACT_THRESHOLD=0.5" in unit and "sesame" not in unit
    assert home.process.poll() == 0 and under_systemd(home.pid())

    ctl(home, "stop")
    refused = home.run("arbiterctl", "list", FAILING="start")
    assert refused.returncode == 3 and "Failed to connect to bus" in refused.stderr and home.pid() is None
    assert len(ctl(home, "list")["conversations"]) == 1 and under_systemd(home.pid())

    ctl(home, "service", "uninstall")
    assert not under_systemd(ctl(home, "status")["pid"]) and not list(service.folder().rglob("arbiterd*"))
    assert len(rpc("conversation.list")["conversations"]) == 1


def test_a_failed_install_leaves_a_daemon_running(daemon):
    first = daemon.pid()
    done = daemon.run("arbiterctl", "service", "install", FAILING="daemon-reload")
    assert done.returncode == 1 and "Failed to connect to bus" in done.stderr and daemon.pid() == first
    done = daemon.run("arbiterctl", "service", "install", FAILING="start")
    assert done.returncode == 1 and daemon.pid() and not service.enabled()
