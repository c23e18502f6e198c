import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from arbiter_clients.connection.target import Stopped
from arbiter_clients.daemon_control import launcher
from arbiter_clients.daemon_control.local import LocalTarget
from arbiter_protocol import __version__, paths
from tests.support.programs import Program, ctl, executable, rpc
from tests.support.script import Say, call
from tests.support.waiting import wait_until

OLD_DAEMON = """
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
print(flush=True)
known = {
    "daemon.status": {"version": "0.0.1", "pid": os.getpid()},
    "daemon.invocation": {"arguments": [], "database": ""},
    "daemon.ping": {},
}
while True:
    with server.accept()[0] as peer:
        for request in map(json.loads, peer.makefile()):
            reply = {"error": {"code": -32601, "message": "Method not found"}}
            if request["method"] in known:
                reply = {"result": known[request["method"]]}
            peer.sendall(json.dumps(reply | {"id": request["id"]}).encode() + b"\\n")
"""


def test_sixteen_first_starts_at_once_give_one_daemon(home):
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(Program(home, "arbiter", "send", f"n{n}")) for n in range(16)]
        assert [(each.wait(), each.stdout) for each in senders] == [(0, f"echo: n{n}\n") for n in range(16)]
    assert home.log().count("is listening") == 1
    assert os.getsid(home.pid()) == home.pid()


def test_with_no_daemon_status_and_flush_say_so_and_start_none(home):
    assert [home.run("arbiterctl", each).returncode for each in ("status", "flush", "stop")] == [3, 3, 0]
    assert [each.name for each in home.path.iterdir()] == ["config.toml"]


def test_a_dead_socket_is_replaced_and_a_live_one_never(daemon, tmp_path):
    first = daemon.pid()
    os.unlink(paths.pid_path())
    second = daemon.run("arbiterd")
    assert second.returncode == 1 and f"pid {first}" in second.stderr
    other = daemon.run("arbiterd", ARBITER_HOME=str(tmp_path), ARBITER_SOCKET=paths.socket_path())
    assert other.returncode == 1 and "in use" in other.stderr
    assert ctl(daemon, "status")["pid"] == first

    daemon.kill()
    assert daemon.run("arbiterctl", "status").returncode == 3
    assert daemon.run("arbiter", "send", "hi").stdout == "echo: hi\n"

    os.unlink(paths.pid_path())
    pid = daemon.pid()
    assert ctl(daemon, "stop") == {"stopped": True, "pid": pid}
    assert not os.path.exists(paths.socket_path())


def test_a_daemon_without_its_socket_is_restarted_and_a_hung_one_killed(daemon):
    os.unlink(paths.socket_path())
    hung = ctl(daemon, "restart")["pid"]
    assert daemon.process.wait(30) == 0
    os.kill(hung, signal.SIGSTOP)
    assert ctl(daemon, "stop", "--force")["pid"] == hung
    assert daemon.pid() is None
    with pytest.raises(Stopped):  # This is how an open terminal reconnects.
        LocalTarget().revive()


def test_a_wrong_pid_file_gets_no_other_process_signalled(daemon):
    os.unlink(paths.socket_path())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        Path(paths.pid_path()).write_text(f"{bystander.pid}\n")
        assert ctl(daemon, "stop", "--force")["pid"] == daemon.process.pid
        assert bystander.poll() is None


def test_the_daemon_of_another_home_is_left_alone(daemon):
    other = {"ARBITER_HOME": str(daemon.work), "ARBITER_SOCKET": paths.socket_path()}
    done = daemon.run("arbiterctl", "stop", "--force", **other)
    assert done.returncode == 1 and f"serves {daemon.path}" in done.stderr and daemon.process.poll() is None


def test_an_older_daemon_is_named_and_can_be_replaced(home):
    with subprocess.Popen(
        [sys.executable, "-c", OLD_DAEMON, paths.socket_path()], stdout=subprocess.PIPE
    ) as old:
        try:
            old.stdout.readline()
            said = home.run("arbiterctl", "status").stderr
            assert "0.0.1" in said and __version__ in said and "arbiterctl restart" in said
            assert "arbiterctl restart" in home.run("arbiterctl", "list").stderr
            assert ctl(home, "restart")["version"] == __version__
            assert old.poll() == -signal.SIGTERM
        finally:
            old.kill()


def test_restart_keeps_options_and_variables_and_checks_the_settings_first(home, model, tmp_path):
    home.configure(provider='api_key_env = "BOX_KEY"')
    old = home.start("--database", tmp_path / "other.db", BOX_KEY="sesame").pid()
    rpc("conversation.create", title="Kept")

    home.configure("modle = 1")
    refused = home.run("arbiterctl", "restart")
    assert refused.returncode == 1 and "modle" in refused.stderr and home.pid() == old

    home.configure(provider='api_key_env = "BOX_KEY"')
    assert ctl(home, "restart")["pid"] != old
    assert home.process.poll() == 0
    assert [each["title"] for each in ctl(home, "list")["conversations"]] == ["Kept"]
    assert home.run("arbiter", "send", "hi").returncode == 0
    assert model.requests[-1].headers["Authorization"] == "Bearer sesame"
    assert not (home.path / "tenants.db").exists()


def test_a_client_shows_why_the_daemon_cannot_start(home):
    home.configure("modle = 1")
    done = home.run("arbiter", "send", "hi")
    assert done.returncode == 3 and "config.toml" in done.stderr and "modle" in done.stderr


def test_a_daemon_that_cannot_save_is_not_stopped_lightly_and_says_so(home):
    # A write past the size limit fails like one on a full disk.
    home.start(wrapper=["sh", "-c", 'ulimit -f 2048; exec "$@"', "sh"])
    rpc("draft.set", conversation_id=rpc("conversation.create")["id"], text="x" * 4_000_000)
    refused = home.run("arbiterctl", "stop")
    assert refused.returncode == 1 and "--force" in refused.stderr
    assert ctl(home, "status")["write_error"]
    assert home.stop() == 1
    assert "Stopped without saving everything. Cannot save" in home.log()


def test_tools_get_the_senders_path_folder_and_umask_while_the_home_stays_private(home, model):
    bare = ["env", "-i", f"ARBITER_HOME={home.path}", "sh", "-c", 'umask 022; exec "$@"', "sh"]
    home.configure(provider='api_key_env = "BOX_KEY"')
    home.start(wrapper=bare)
    assert "BOX_KEY" in home.run("arbiter", "send", "hi").stderr

    executable(home.work / "bin/mine", "#!/bin/sh\necho $FLAVOUR in $PWD > made\n")
    model.script(call("shell", command="mine"), Say("Ran."))
    shell = {"PATH": f"{home.work}/bin:{os.environ['PATH']}", "BOX_KEY": "sesame", "FLAVOUR": "quince"}
    assert home.run("arbiter", "send", "--allow", "shell", "go", **shell).stdout == "Ran.\n"
    assert (home.work / "made").read_text() == f"quince in {home.work}\n"
    assert stat.S_IMODE((home.work / "made").stat().st_mode) == 0o644

    ours = [each for each in (home.path, *home.path.rglob("*")) if each.name != "config.toml"]
    assert [each for each in ours if each.stat().st_mode & 0o077] == []
    assert not any(
        word in each.read_bytes() for each in ours if each.is_file() for word in (b"quince", b"sesame")
    )


@pytest.mark.skipif(os.getuid() != 0, reason="only root can listen as another user")
def test_a_client_tells_nothing_to_another_users_socket(home):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(paths.socket_path())
        os.seteuid(65534)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        done = home.run("arbiter", "send", "hi")
        assert done.returncode == 3 and "Another user (65534)" in done.stderr
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_a_home_too_deep_for_a_socket_works(home, monkeypatch):
    deep = home.path / ("x" * 120)
    deep.mkdir()
    monkeypatch.setenv("ARBITER_HOME", str(deep))
    try:
        assert len(ctl(home, "restart")["socket"]) < 100
    finally:
        assert ctl(home, "stop")["stopped"]


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_a_stop_during_a_restart_leaves_no_daemon(daemon, options):
    with contextlib.ExitStack() as stack:
        with launcher.launch_lock():  # The restart cannot finish while this is held.
            restart = stack.enter_context(Program(daemon, "arbiterctl", "restart"))
            wait_until(lambda: _is_waiting_for_a_lock(restart))
            stop = stack.enter_context(Program(daemon, "arbiterctl", "stop", *options))
            wait_until(lambda: _is_waiting_for_a_lock(stop))
        assert (restart.wait(), stop.wait()) == (0, 0)
    assert "Stopped the daemon" in stop.stdout and daemon.pid() is None
    with pytest.raises(Stopped):
        LocalTarget().revive()


def _is_waiting_for_a_lock(program):
    locks = map(str.split, Path("/proc/locks").read_text().splitlines())
    return any("->" in each and str(program.process.pid) in each for each in locks)
