import asyncio
import json

from arbiter_protocol.methods.daemon import GetStatus
from arbiter_protocol.methods.loops import GetLoop, StartLoop
from arbiter_protocol.methods.schedules import CreateSchedule
from arbiterd.system.supervisor import Supervisor
from tests.daemon.schedules.test_background import ended_runs, reaches
from tests.support.script import Say
from tests.support.waiting import eventually


def take_log(home):
    """Stop the daemon and empty its log, whose tracebacks these tests expect."""
    home.stop()
    log = home.log()
    (home.path.parent / "daemon.log").write_text("")
    return log


async def test_schedules_fire_again_after_a_reinstall_and_the_failure_shows_meanwhile(home, client, tmp_path):
    await client.call(CreateSchedule("every day", "ping"))
    home.stop()
    home.sql("UPDATE scheduled_tasks SET next_fire_at = 1000")
    missing = tmp_path / "cronsim.py"
    missing.write_text("raise ImportError('being reinstalled')")
    home.start(PYTHONPATH=str(tmp_path))

    status = await reaches(client, GetStatus(), lambda status: status.failing_work)
    assert status.failing_work == {"scheduler": "ImportError: being reinstalled"}
    assert "scheduler (ImportError: being reinstalled)" in home.run("arbiterctl", "status").stdout
    doctor = home.run("arbiterctl", "doctor", "--json")
    [check] = [each for each in json.loads(doctor.stdout)["checks"] if each["check"] == "background"]
    assert (doctor.returncode, check["status"]) == (1, "failed") and "scheduler" in check["detail"]

    missing.unlink()
    assert [run.result_summary for run in await ended_runs(client, 1)] == ["echo: ping"]
    await reaches(client, GetStatus(), lambda status: not status.failing_work)
    assert take_log(home).count("`scheduler` failed") == 1


async def test_a_loop_takes_up_the_round_that_failed(home, client, model):
    model.script(Say("LOOP_DONE"))
    home.sql(
        """CREATE TRIGGER broken BEFORE UPDATE ON loops WHEN new.state = 'done'
           BEGIN SELECT raise(ABORT, 'broken'); END"""
    )
    number = (await client.call(StartLoop("work"))).conversation_id
    await reaches(client, GetStatus(), lambda status: f"loop {number}" in status.failing_work)
    home.sql("DROP TRIGGER broken")
    loop = await reaches(client, GetLoop(number), lambda loop: loop.state == "done")
    assert loop.rounds == len(model.requests) == 1
    assert "broken" in take_log(home)


async def test_cancelled_work_is_not_restarted_or_left_as_failing():
    supervisor = Supervisor()

    async def fail():
        raise MemoryError

    task = asyncio.ensure_future(supervisor.run("work", fail))
    await eventually(lambda: supervisor.failing)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and not supervisor.failing
