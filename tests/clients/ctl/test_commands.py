import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from arbiter_clients import main as arbiter
from arbiter_clients.ctl import main as arbiterctl
from tests.support.programs import Program, ctl, rpc
from tests.support.script import Say


def turn(conversation_id, text):
    sent = rpc("turn.send", conversation_id=conversation_id, text=text)
    rpc("turn.wait", conversation_id=conversation_id, **sent)


def test_one_shot_commands_report_in_words_and_in_json(daemon):
    def run(*arguments, **options):
        return daemon.run("arbiterctl", *arguments, **options)

    made = json.loads(run("call", "conversation.create", "-", stdin='{"title": "A\\u001b[2J 喫茶店"}').stdout)
    second = rpc("conversation.create", title="Second")
    turn(made["id"], "call foo.bar( --force")
    assert "A␛[2J 喫茶店" in run("list").stdout
    page = ctl(daemon, "list", "-n", 1)
    assert [each["id"] for each in page["conversations"]] == [made["id"]] and page["cursor"]
    assert f"#{made['id']} A␛[2J" in run("search", "--", "foo.bar(", "--force").stdout
    assert ctl(daemon, "search", "absent") == {"hits": [], "indexing": False, "truncated": False}

    rpc("draft.set", conversation_id=second["id"], text="half a thought")
    assert ctl(daemon, "status")["dirty"] == 1
    assert ctl(daemon, "flush") == {"flushed": 1}
    assert daemon.sql("SELECT text FROM drafts") == [("half a thought",)]
    assert all(each in run("status").stdout for each in ("uptime", "last flush", "write error", "MiB"))

    for arguments, cause in [(["no.such"], "no.such"), (["daemon.ping", "{"], "not JSON")]:
        done = run("call", *arguments)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
    piped = run("proxy", stdin='{"jsonrpc":"2.0","method":"daemon.ping","id":7}\n')
    assert json.loads(piped.stdout) == {"jsonrpc": "2.0", "result": {}, "id": 7}


def test_tail_watch_and_logs_follow_across_a_restart(home, model):
    ctl(home, "restart")
    number = rpc("conversation.create", title="Followed")["id"]
    turn(number, "one")
    turn(number, "two")
    with (
        Program(home, "arbiterctl", "tail", number, "-n", 3, "--json") as tail,
        Program(home, "arbiterctl", "watch") as watch,
        Program(home, "arbiterctl", "logs", "-f") as logs,
    ):
        tail.wait_for("echo: two")
        watch.wait_for("Nothing is running.")
        logs.wait_for("is listening")
        os.rename(home.path / "arbiterd.log", home.path / "arbiterd.log.1")
        tail.process.send_signal(signal.SIGSTOP)
        logs.wait_for(f"pid {ctl(home, 'restart')['pid']}")
        turn(number, "three")
        tail.process.send_signal(signal.SIGCONT)
        model.script(Say("never ends", hold=threading.Event()))
        rpc("turn.send", conversation_id=number, text="four")
        watch.wait_for("Followed")
        tail.wait_for('"four"')
        texts = [json.loads(line)["text"] for line in tail.stdout.splitlines()]
        assert texts == ["echo: one", "two", "echo: two", "three", "echo: three", "four"]
    assert home.run("arbiterctl", "tail", number, "-n", 1, "--no-follow").stdout == "── user\nfour\n"


def findings(home, **environment):
    done = home.run("arbiterctl", "doctor", "--json", **environment)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["ok"] else 1)
    assert all(each["fix"] for each in result["checks"] if each["status"] == "failed")
    return {each["check"]: each["status"] for each in result["checks"]}


def test_doctor_tells_what_is_wrong(daemon):
    healthy = findings(daemon)
    assert list(healthy) == [
        "settings",
        "socket",
        "versions",
        "keys",
        "model",
        "sandbox",
        "search",
        "database",
    ]
    assert "failed" not in healthy.values()

    daemon.configure(provider='api_key_env = "BOX_KEY"', tables="[tools]\nsandbox = false")
    daemon.path.chmod(0o755)
    found = findings(daemon)
    assert (found["keys"], found["socket"], found["sandbox"]) == ("failed", "failed", "warning")

    daemon.stop()
    daemon.configure("modle = 1")
    (daemon.path / "tenants.db").write_bytes(b"not a database" * 100)
    found = findings(daemon)
    assert [found[each] for each in ("settings", "socket", "model", "database")] == [
        *("failed", "failed", "skipped", "failed")
    ]


def test_doctor_agrees_with_the_daemon_on_whether_a_model_is_listed(daemon, model):
    name = rpc("model.get")["model"].partition("/")[2]
    for listed, status in [(f"{name}-20251001", "ok"), ("another", "warning")]:
        model.pages["/v1/models"] = {"data": [{"id": listed}]}
        assert findings(daemon)["model"] == status


@pytest.mark.parametrize("program", [arbiter, arbiterctl])
def test_every_command_has_help_that_fits_a_terminal(program):
    [commands] = program.parser()._subparsers._group_actions
    for name, command in commands.choices.items():
        prose = [line for line in command.format_help().splitlines() if not line.startswith((" ", "usage"))]
        assert command.description and max(map(len, prose)) <= 80, name


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_commands(home):
    script = home.run("arbiterctl", "completion", "bash").stdout
    ask = "COMP_WORDS=(arbiterctl sta); COMP_CWORD=1; _shtab_arbiterctl; echo ${COMPREPLY[@]}"
    assert (
        subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True).stdout
        == "status\n"
    )


def test_status_and_send_load_no_event_loop():
    modules = ", ".join(
        f"arbiter_clients.{each}" for each in ("ctl.main", "ctl.commands.status", "send.main")
    )
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "msgspec" in loaded and not {"asyncio", "orjson", "subprocess", "logging"} & set(loaded)
