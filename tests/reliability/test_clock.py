"""The daemon's clock is two hours fast, and is then corrected."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from arbiter_protocol.methods.conversations import Create, List
from arbiter_protocol.methods.loops import GetLoop, ListLoops, StartLoop
from arbiter_protocol.methods.schedules import CreateSchedule, GetSchedule
from arbiterd.schedules import phrases
from tests.daemon.schedules.test_background import reaches
from tests.support.chat import Chat
from tests.support.script import Say

HOUR = 3600
FAST_CLOCK = """
import os, time
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + (7200 * 10**9 if os.path.exists({flag!r}) else 0)
time.time = lambda: time.time_ns() / 1e9
"""


@pytest.fixture
def correct_clock(home, tmp_path):
    """Starts the daemon with a fast clock, and gives the function that corrects it."""
    flag = tmp_path / "fast"
    flag.touch()
    (tmp_path / "sitecustomize.py").write_text(FAST_CLOCK.format(flag=str(flag)))
    home.start(PYTHONPATH=str(tmp_path))
    return flag.unlink


async def listed(client):
    return (await client.call(List())).conversations


async def test_a_running_daemon_corrects_schedules_loops_and_the_list(correct_clock, connect, model):
    client = await connect()
    model.respond = lambda seen: Say("LOOP_DONE")
    for phrase in ("every minute", "* * * * *", "in 20 minutes", "on 2099-01-01"):
        await client.call(CreateSchedule(phrase, "ping"))
    dated = await client.call(GetSchedule(4))
    early_loop = (await client.call(StartLoop("work"))).conversation_id
    await reaches(client, GetLoop(early_loop), lambda loop: loop.state == "done")
    older, newer = await Chat.open(client), await Chat.open(client)
    assert newer.state.conversation.updated_at > time.time() + HOUR

    correct_clock()
    await older.turn("hello")
    assert [each.id for each in await listed(client) if each.id in (older.id, newer.id)] == [
        older.id,
        newer.id,
    ]
    late_loop = (await client.call(StartLoop("work"))).conversation_id
    await reaches(client, GetLoop(late_loop), lambda loop: loop.state == "done")
    order = [late_loop, older.id, newer.id, early_loop]
    assert [each.id for each in await listed(client) if each.id in order] == order
    assert all(each.updated_at <= time.time() for each in await listed(client))
    assert [each.conversation_id for each in (await client.call(ListLoops())).loops] == [
        late_loop,
        early_loop,
    ]

    await newer.until(lambda state: state.conversation.updated_at <= time.time())
    for schedule_id, wait in ((1, 60), (2, 60), (3, 1200)):
        await reaches(
            client, GetSchedule(schedule_id), lambda each, wait=wait: each.next_fire_at <= time.time() + wait
        )
    assert await client.call(GetSchedule(4)) == dated


async def test_a_correction_made_while_no_daemon_ran_is_applied_at_start(correct_clock, connect, home):
    client = await connect()
    await client.call(CreateSchedule("every minute", "ping"))
    made = [(await client.call(Create())).id for _ in range(3)]
    home.stop()
    correct_clock()
    home.start()
    await reaches(client, GetSchedule(1), lambda each: each.next_fire_at <= time.time() + 60)
    assert [each.id for each in await listed(client) if each.updated_at <= time.time()] == made[::-1]


@pytest.mark.parametrize(
    ("phrase", "set_back", "wait"),
    [
        ("every day at 09:00", 2 * HOUR, 26 * HOUR),
        ("every day at 09:00", 241 * HOUR, HOUR),
        ("0 * * * *", 2 * HOUR, HOUR),
        ("0 * * * *", 2, HOUR + 2),
        ("every 5 minutes", 2 * HOUR, 300),
    ],
)
def test_a_small_correction_does_not_repeat_a_run(phrase, set_back, wait):
    ran = int(datetime(2030, 6, 20, 9, tzinfo=UTC).timestamp())
    plan = phrases.plan(phrase, ran, "UTC")
    schedule = SimpleNamespace(recur_json=plan.recur_json, next_fire_at=plan.first, last_run_at=ran)
    now = ran - set_back
    assert phrases.latest_time(schedule, now) == now + wait
