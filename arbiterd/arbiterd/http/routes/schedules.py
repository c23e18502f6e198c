"""Schedules."""

from msgspec import Struct

from arbiter_protocol.methods import schedules as m
from arbiterd.http.table import Exchange, direct, route


class OneSchedule(Struct):
    """A schedule."""

    scheduled_task: m.Schedule


direct("POST /v1/schedules", m.CreateSchedule, "schedule message agent conversation_id timezone", status=201)
direct("GET /v1/schedules", m.ListSchedules, "status limit")
direct("DELETE /v1/schedules/{schedule_id}", m.DeleteSchedule)
direct("GET /v1/schedules/{schedule_id}/runs", m.ListRuns, "limit")


@route("GET /v1/schedules/{schedule_id}")
async def get(exchange: Exchange, params: m.GetSchedule) -> OneSchedule:
    """One schedule."""
    return OneSchedule(await exchange.call(params))


@route("PATCH /v1/schedules/{schedule_id}", "status")
async def update(exchange: Exchange, params: m.UpdateSchedule) -> OneSchedule:
    """Pause, resume or cancel."""
    return OneSchedule(await exchange.call(params))
