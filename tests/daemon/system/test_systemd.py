import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading

import pytest

from arbiter_clients.client import Client
from arbiter_protocol import paths
from tests.support.activation import SocketUnit
from tests.support.chat import Chat
from tests.support.programs import ctl, rpc
from tests.support.script import Say
from tests.support.waiting import PATIENCE, eventually


def test_the_daemon_reports_to_a_service_manager_and_reloads_on_sighup(home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(home.work / "notify"))
        manager.settimeout(PATIENCE)

        def hear(field):
            while field not in (message := manager.recv(4096).decode()).split("\n"):
                pass
            return message

        home.start(NOTIFY_SOCKET=manager.getsockname(), WATCHDOG_USEC="300000")
        assert "STATUS=Clients: " in hear("READY=1")
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")

        home.configure("modle = 1")
        home.process.send_signal(signal.SIGHUP)
        hear("RELOADING=1")
        assert "modle" in hear("READY=1") and "not reloaded" in home.log()
        home.configure()
        home.process.send_signal(signal.SIGHUP)
        assert "STATUS=Clients: " in hear("READY=1")

        home.process.terminate()
        hear("STOPPING=1")
        assert home.process.wait(PATIENCE) == 0


def test_the_watchdogs_signal_leaves_a_traceback_in_the_log(home):
    home.start(wrapper=["sh", "-c", 'ulimit -c 0; exec "$@"', "sh"])
    assert home.kill(signal.SIGABRT) == -signal.SIGABRT
    assert "most recent call first" in home.log() and "arbiterd/main.py" in home.log()


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="systemd is not installed")
def test_systemd_hands_over_its_socket_and_the_journal_gets_priorities(home):
    journal = 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"'
    activate = ["systemd-socket-activate", "-l", paths.socket_path(), "-E", "ARBITER_HOME"]
    home.start(wrapper=[*activate, "sh", "-c", journal, "sh"])
    assert rpc("daemon.status")["pid"] == home.process.pid
    assert os.stat(paths.socket_path()).st_mode & 0o777 == 0o600
    assert home.stop() == 0
    assert os.path.exists(paths.socket_path())
    assert "\n<6>arbiterd " in home.log()


async def test_behind_a_socket_unit_restart_carries_on_and_stop_stays_stopped(home, model):
    def control(*arguments):
        return asyncio.to_thread(home.run, "arbiterctl", *arguments)

    with SocketUnit(home) as unit:
        async with Client("terminal") as client:
            chat = await Chat.open(client)
            model.script(Say("so far", hold=threading.Event()), Say("and on"))
            turn_id = await chat.send("go")
            await chat.until(lambda state: state.partial)
            assert (await control("restart")).returncode == 0
            assert (await chat.wait(turn_id)).state == "complete"
            assert [each.poll() for each in unit.started] == [0, None]

            assert (await control("stop")).returncode == 0
            await eventually(lambda: not client.connected)
            assert [(await control(each)).returncode for each in ("status", "stop", "status")] == [3, 0, 3]
            assert [each.poll() for each in unit.started] == [0, 0]

            assert (await chat.turn("again")).state == "complete"
            assert ctl(home, "status")["pid"] == unit.started[2].pid


def test_an_activated_daemon_that_cannot_start_tells_the_client_once(home):
    home.configure("modle = 1")
    with SocketUnit(home) as unit:
        done = home.run("arbiterctl", "list")
        assert done.returncode and "modle" in done.stderr
        assert [each.wait(PATIENCE) for each in unit.started] == [78]
        assert home.run("arbiterctl", "status").returncode == 3


def test_a_chat_loads_no_heavy_modules():
    code = """
import sys, arbiterd.main, arbiterd.serving
from arbiter_protocol.discovery import import_all
arbiterd.handlers.all_handlers()
import_all("arbiterd.tools.builtin")
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert {"jsonrpcserver.dispatcher", "arbiterd.tools.builtin.shell"} <= set(loaded)
    assert not {"aiohttp", "pydantic", "mcp", "numpy"} & set(loaded)
    on_first_use = ("tasks", "review", "checkpoints.service", "tools.sandbox", "transfer.importing", "http")
    on_first_use += ("tools.files.finding", "store.search.ranking")
    assert not {f"arbiterd.{each}" for each in on_first_use} & set(loaded)
