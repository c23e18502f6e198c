"""This module reads a schedule's phrase, and works out when it fires next.

Intervals count elapsed time. Times of day follow the clock: one that a change to summer time skips fires as the
gap ends, and one that happens twice fires the first time.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import msgspec
from msgspec import Struct

from arbiter_protocol.errors import ArbiterError, invalid
from arbiter_protocol.methods.schedules import Schedule
from arbiterd.schedules.zones import zone

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_SHORT = {
    "s": "second",
    "sec": "second",
    "m": "minute",
    "min": "minute",
    "h": "hour",
    "hr": "hour",
    "d": "day",
}
_NICKNAMES = {"hourly": "every hour", "daily": "every day", "weekly": "every week"}
_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_SMALL_CORRECTION = 3 * 3600
_FARTHEST = 200 * 365 * 86400
_EXAMPLES = (
    "Write it like `in 20 minutes`, `at 17:30`, `tomorrow at 9am`, `on 2099-04-01`, `every 2 hours`, "
    "`every monday at 09:00`, or as cron's five fields."
)


class Recurrence(Struct, omit_defaults=True):
    """The content of `recur_json`. The C++ Arbiter writes every field but `cron` and `tz`."""

    every: str | None = None
    day: str = ""
    at: str = ""
    every_minutes: int = 0
    every_hours: int = 0
    cron: str = ""
    tz: str | None = None

    @property
    def seconds(self) -> int:
        return 3600 if self.every == "hour" else self.every_minutes * 60 + self.every_hours * 3600

    def describe(self) -> str:
        if self.seconds:
            count, unit = (self.every_minutes, "minute") if self.every_minutes else (self.every_hours, "hour")
            return f"every {count} {unit}s" if count > 1 else f"every {unit}"
        if self.cron:
            from cronsim import CronSim

            return CronSim(self.cron, datetime.now(UTC)).explain()
        return f"every {_weekday(self.day).title() if self.day else 'day'} at {self.at}"

    def after(self, now: int, due: int) -> int:
        """Return the first time after `now`. An interval keeps in step with `due`, one of its earlier times."""
        if self.seconds > 0:
            return now + self.seconds - (now - due) % self.seconds
        from cronsim import CronSim, CronSimError

        clock = _clock(self.at or "09:00")
        expression = self.cron or f"{clock.minute} {clock.hour} * * {self.day or '*'}"
        try:
            for moment in CronSim(expression, datetime.fromtimestamp(now, zone(self.tz))):
                if moment.timestamp() > now:  # When an hour repeats, the next time may be in the past.
                    return int(moment.timestamp())
        except CronSimError as error:
            raise invalid(f"`{expression}` is not a cron expression: {str(error).lower()}.") from None
        raise invalid(f"`{expression}` names no time that will come.")


@dataclass(frozen=True)
class ParsedSchedule:
    """A phrase as it was read. `recur_json` is empty for a single run."""

    first: int
    recur_json: str
    normalized: str


def plan(phrase: str, now: int, timezone: str | None = None) -> ParsedSchedule:
    local = datetime.fromtimestamp(now, zone(timezone))
    text = " ".join(phrase.lower().split())
    if recurrence := _recurrence(text):
        recurrence.tz = timezone
        first = recurrence.after(now, now)
        stored, words = msgspec.json.encode(recurrence).decode(), f"{recurrence.describe()}, first on"
    else:
        first, stored, words = _once(text, local), "", "once, on"
    if first <= now:
        raise invalid(f"`{phrase}` is in the past.")
    return ParsedSchedule(
        first, stored, f"{words} {datetime.fromtimestamp(first, local.tzinfo):%a %Y-%m-%d at %H:%M %Z}"
    )


def next_time(recur_json: str, now: int, due: int) -> int | None:
    """Return the next time, or None if the recurrence cannot be read or has no further time."""
    try:
        recurrence = msgspec.json.decode(recur_json, type=Recurrence)
        known = recurrence.seconds > 0 or recurrence.cron or recurrence.every in ("day", "week")
        return recurrence.after(now, due) if known else None
    except (msgspec.DecodeError, ArbiterError):
        return None


def latest_time(schedule: Schedule, now: int) -> int:
    """Return the latest that a schedule's next run should be. It is later only if the clock was set back."""
    if not schedule.recur_json:
        is_delay = schedule.schedule_phrase.lower().startswith("in ")
        return now + schedule.fire_at - schedule.created_at if is_delay else schedule.next_fire_at
    try:
        recurrence = msgspec.json.decode(schedule.recur_json, type=Recurrence)
    except msgspec.DecodeError:
        return schedule.next_fire_at
    # As in cron, a small correction does not repeat a run for a fixed time of day.
    is_fixed = not recurrence.seconds and "*" not in "".join(recurrence.cron.split()[:2])
    already_ran = 0 < schedule.last_run_at - now < (_SMALL_CORRECTION if is_fixed else _SECONDS["minute"])
    start = schedule.last_run_at if already_ran else now
    return next_time(schedule.recur_json, start, start) or schedule.next_fire_at


def _recurrence(text: str) -> Recurrence | None:
    cron = _CRON_NICKNAMES.get(text, text.removeprefix("cron ").strip("\"'`"))
    if re.fullmatch(r"[\d*][\d*,/-]*( \S+){4}", cron):
        return Recurrence(cron=cron)
    days, clock = _split_clock(text)
    if not (every := re.fullmatch("every (.+)", _NICKNAMES.get(days, days))):
        return None
    what, at = every[1], f"{clock or time(9):%H:%M}"
    if what == "day":
        return Recurrence("day", at=at)
    if what == "weekday":
        return Recurrence(cron=f"{int(at[3:])} {int(at[:2])} * * mon-fri")
    if day := _weekday("monday" if what == "week" else what.removeprefix("week on ")):
        return Recurrence("week", day[:3], at)
    count, unit = _span(what)
    if clock or unit not in ("minute", "hour"):
        raise invalid(f"An interval is a number of minutes or hours, with no time of day. {_EXAMPLES}")
    if unit == "minute":
        return Recurrence(every_minutes=count)
    return Recurrence("hour") if count == 1 else Recurrence(every_hours=count)


def _once(text: str, now: datetime) -> int:
    days, clock = _split_clock(text)
    today = now.date()

    def on(day: date, otherwise: time = time(9)) -> int:
        return int(datetime.combine(day, clock or otherwise, now.tzinfo).timestamp())

    if days.startswith("in "):
        count, unit = _span(days[3:])
        if unit in ("day", "week"):
            return on(today + timedelta(seconds=count * _SECONDS[unit]), now.time())
        if clock is None:
            return int(now.timestamp()) + count * _SECONDS[unit]
    elif days in ("today", "tomorrow"):
        return on(today + timedelta(days == "tomorrow"))
    elif (day := _weekday(days.removeprefix("on "))) or (clock and not days):
        ahead, period = ((_DAYS.index(day) - today.weekday()) % 7, 7) if day else (0, 1)
        soonest = on(today + timedelta(ahead))
        return soonest if soonest > now.timestamp() else on(today + timedelta(ahead + period))
    elif written := re.fullmatch(r"(?:on )?([12]\d{3})[-/.](\d\d?)[-/.](\d\d?)", days):
        try:
            return on(date(*map(int, written.groups())))
        except ValueError as error:
            raise invalid(f"`{days}` is not a date: {error}.") from None
    elif re.fullmatch(r"(?:on )?\d\d?[-/.]\d\d?[-/.]\d+", days):
        raise invalid(f"`{days}` could be day first or month first. Write the date as YYYY-MM-DD.")
    raise invalid(f"`{text}` is not a time that Arbiter can read. {_EXAMPLES}")


def _split_clock(text: str) -> tuple[str, time | None]:
    found = re.fullmatch(r"(.*?) ?(?:\bat (.+)|\b(\d\d?:\d\d(?: ?[ap]m)?|\d\d? ?[ap]m))", text)
    return (found[1], _clock(found[2] or found[3])) if found else (text, None)


def _clock(text: str) -> time:
    written = {"noon": "12:00", "midnight": "00:00"}.get(text, text)
    if found := re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))? ?([ap]m)?", written):
        hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
        if half and 1 <= hour <= 12:
            return time(hour % 12 + 12 * (half == "pm"), minute)
        if not half and hour < 24 and (found[2] or hour > 12):
            return time(hour, minute)
    raise invalid(f"`{text}` is not a clear time of day. Write it like `09:00`, `17:30` or `5pm`.")


def _weekday(word: str) -> str:
    """Return the full name of a weekday, or "" if the word is not one."""
    return next((day for day in _DAYS if len(word) > 2 and f"{day}s".startswith(word)), "")


def _span(text: str) -> tuple[int, str]:
    found = re.fullmatch(r"(?:(\d+) ?|an? )?(?!ms$)([a-z]+?)s?", text)
    unit = _SHORT.get(found[2], found[2]) if found else ""
    if not found or unit not in _SECONDS:
        raise invalid(f"`{text}` is not a length of time. {_EXAMPLES}")
    count = int(found[1] or 1)
    if not 0 < count * _SECONDS[unit] <= _FARTHEST:
        raise invalid(f"`{text}` must be more than nothing and at most 200 years.")
    return count, unit
