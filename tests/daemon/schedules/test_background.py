import json
import threading
import time

import pytest

from arbiter_protocol.methods.daemon import GetStatus, Stop
from arbiter_protocol.methods.loops import GetLoop, KillLoop, ResumeLoop, StartLoop
from arbiter_protocol.methods.schedules import CreateSchedule, GetSchedule, ListRuns, ListSchedules
from arbiter_protocol.methods.turns import Answer
from tests.reliability.test_disk_faults import full, moved
from tests.support.api import Typist
from tests.support.chat import Chat
from tests.support.script import Say, call
from tests.support.waiting import eventually


async def reaches(client, params, condition):
    async def check():
        return condition(result := await client.call(params)) and result

    return await eventually(check)


async def ended_runs(client, schedule_id):
    return (
        await reaches(client, ListRuns(schedule_id), lambda page: page.runs and page.runs[0].completed_at)
    ).runs


async def test_an_agent_s_schedule_needs_approval_and_runs_as_a_turn(chat, client, model):
    model.script(call("schedule", when="in 1 second", text="ping"), Say("set"))
    await chat.send("remind me")
    await chat.until(lambda state: state.approvals)
    assert (await client.call(ListSchedules())).schedules == []
    await client.call(Answer(chat.state.approvals[0].id, "allow"))
    await reaches(client, ListSchedules(), lambda page: page.schedules)
    [run] = await ended_runs(client, 1)
    assert (run.status, run.result_summary) == ("succeeded", "echo: ping")
    assert (await client.call(GetSchedule(1))).status == "completed"
    assert "every day at 09:00" in await Typist(chat)("/schedule every day at 09:00: check")
    assert (await client.call(GetSchedule(2))).message == "check"


async def test_late_runs_collapse_are_spaced_and_never_repeat(home, client, model):
    for text in ("first", "second"):
        await client.call(CreateSchedule("every 5 minutes", text))
    home.stop()
    home.sql("UPDATE scheduled_tasks SET next_fire_at = 1000 + id")
    model.script(Say("so far", hold=threading.Event()))
    home.start()
    await eventually(lambda: model.requests)
    assert home.sql("SELECT run_count FROM scheduled_tasks") == [(1,), (0,)]
    home.kill()
    home.start()
    assert [run.status for run in await ended_runs(client, 1)] == ["failed"]
    assert [run.status for run in await ended_runs(client, 2)] == ["succeeded"]
    assert [each.last for each in model.requests] == ["first", "second"]


async def test_a_loop_stops_at_its_limit_and_when_it_is_done(chat, client, model):
    typed = Typist(chat)
    model.script(Say("I will say LOOP_DONE later"), Say("two"), Say("All set.\n**LOOP_DONE**"))
    await typed("/loop --rounds 2 index tidy up")
    loop = await reaches(client, GetLoop(2), lambda loop: loop.state == "suspended")
    assert "2 rounds" in loop.reason
    await typed("/resume 2")
    assert (await reaches(client, GetLoop(2), lambda loop: loop.state == "done")).rounds == 3
    assert "two" in await typed("/log 2")


async def test_a_loop_goes_on_after_a_restart_and_waits_after_a_crash(home, client, model):
    model.respond = lambda seen: Say("working", hold=threading.Event())
    number = (await client.call(StartLoop("work"))).conversation_id
    await eventually(lambda: len(model.requests) == 1)
    await client.call(Stop(restart=True))
    home.process.wait(30)
    home.start()
    await eventually(lambda: len(model.requests) == 2)
    loop = await client.call(GetLoop(number))
    assert (loop.state, loop.rounds) == ("running", 1)
    home.kill()
    home.start()
    await reaches(client, GetLoop(number), lambda loop: loop.state == "suspended")
    await client.call(ResumeLoop(number))
    await eventually(lambda: len(model.requests) == 3)
    assert (await client.call(KillLoop(number))).state == "killed"
    assert (await Chat.open(client, number)).state.turn is None


async def suspended(client, number):
    return await reaches(client, GetLoop(number), lambda loop: loop.state == "suspended")


async def test_a_loop_stops_at_its_spending_limit_between_rounds_and_within_one(home, client, model):
    home.configure(provider="input_price = 400\noutput_price = 0")
    model.respond = lambda seen: Say("working", prompt_tokens=1000)
    number = (await client.call(StartLoop("work", max_cost=1))).conversation_id
    loop = await suspended(client, number)
    assert (loop.rounds, loop.cost, loop.reason) == (3, pytest.approx(1.2), "It reached its limit of $1.")
    await client.call(ResumeLoop(number))
    assert (await suspended(client, number)).rounds == 6
    model.respond = lambda seen: Say(calls=[("todo", {"action": "list"})], prompt_tokens=1000)
    loop = await suspended(client, (await client.call(StartLoop("work"))).conversation_id)
    assert (loop.rounds, loop.cost) == (1, pytest.approx(5.2))


async def test_a_model_with_no_price_loops_unless_a_spending_limit_was_asked_for(client, model):
    model.script(call("todo", action="list"), Say("more"), call("todo", action="list"), Say("LOOP_DONE"))
    number = (await client.call(StartLoop("work"))).conversation_id
    loop = await reaches(client, GetLoop(number), lambda loop: loop.state != "running")
    assert (loop.state, loop.rounds) == ("done", 2)
    loop = await suspended(client, (await client.call(StartLoop("work", max_cost=1))).conversation_id)
    assert (loop.rounds, "input_price" in loop.reason) == (1, True)


@pytest.mark.parametrize("fault", [full, pytest.param(moved, marks=pytest.mark.torture)])
async def test_schedules_and_loops_outwait_a_failing_disk(home, client, model, fault):
    hold = threading.Event()
    model.script(Say("one", hold=hold))
    model.respond = lambda seen: Say("pong" if seen.last == "ping" else "LOOP_DONE")
    number = (await client.call(StartLoop("work"))).conversation_id
    await eventually(lambda: model.requests)
    due = (await client.call(CreateSchedule("in 4 seconds", "ping"))).scheduled_task.next_fire_at
    with fault(home):
        hold.set()
        await reaches(client, GetStatus(), lambda status: status.write_error and time.time() > due + 0.2)
        assert len(model.requests) == 1
    assert [run.result_summary for run in await ended_runs(client, 1)] == ["pong"]
    assert (await reaches(client, GetLoop(number), lambda loop: loop.state == "done")).rounds == 2
    assert len(model.requests) == 3


async def test_a_schedule_follows_its_client_s_time_zone_rule(home, client):
    def first(**given):
        params = json.dumps({"schedule": "on 2099-07-01 at 12:00", **given})
        return home.run("arbiterctl", "call", "schedule.preview", params, TZ="CET-1CEST,M3.5.0,M10.5.0/3")

    assert json.loads(first().stdout) == json.loads(first(timezone="Europe/Berlin").stdout)
    assert "not a time zone" in first(timezone="UTC+3").stderr
