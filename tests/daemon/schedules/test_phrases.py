from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arbiter_protocol.errors import ArbiterError
from arbiterd.schedules.phrases import next_time, plan

ZONE = "Europe/Berlin"


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp())


NOW = at("2027-03-27 10:00")  # A Saturday, the day before summer time.


@pytest.mark.parametrize(
    ("phrase", "first"),
    [
        ("in 20 minutes", "2027-03-27 10:20"),
        ("In 1 day", "2027-03-28 10:00"),
        ("in 24h", "2027-03-28 11:00"),
        ("at 09:00", "2027-03-28 09:00"),
        ("at 5pm", "2027-03-27 17:00"),
        ("tomorrow", "2027-03-28 09:00"),
        ("on 2099-06-21 at 07:30", "2099-06-21 07:30"),
        ("every hour", "2027-03-27 11:00"),
        ("every 15 minutes", "2027-03-27 10:15"),
        ("every day at 02:30", "2027-03-28 03:00"),
        ("Every  Friday at 17:30", "2027-04-02 17:30"),
        ("every week", "2027-03-29 09:00"),
        ("every weekday", "2027-03-29 09:00"),
        ("0 8 1 * *", "2027-04-01 08:00"),
    ],
)
def test_phrases_are_read(phrase, first):
    assert plan(phrase, NOW, ZONE).first == at(first)


@pytest.mark.parametrize(
    ("phrase", "cause"),
    [
        ("on 2020-01-01", "past"),
        ("on 03/04/2099", "day first"),
        ("in 500ms", "length of time"),
        ("at 25:00", "time of day"),
        ("61 * * * *", "minute"),
    ],
)
def test_mistakes_are_named(phrase, cause):
    with pytest.raises(ArbiterError, match=cause):
        plan(phrase, NOW, ZONE)


def test_a_repeated_hour_fires_once_and_missed_runs_collapse():
    daily, first = plan("every day at 02:30", NOW, ZONE).recur_json, at("2027-10-31 02:30")
    assert next_time(daily, first, first) == next_time(daily, first + 2400, first) == at("2027-11-01 02:30")
    assert next_time('{"every_minutes":10}', NOW + 6001, NOW) == NOW + 6600


@pytest.mark.parametrize(
    "setting", ["CET-1CEST,M3.5.0,M10.5.0/3", ":Europe/Berlin", "<+01>-1<+02>,M3.5.0,M10.5.0/3"]
)
def test_the_daemon_s_own_zone_has_summer_time_however_it_is_written(monkeypatch, setting):
    monkeypatch.setenv("TZ", setting)
    assert plan("tomorrow", NOW).first == at("2027-03-28 09:00")
    assert plan("on 2027-12-01", NOW).first == at("2027-12-01 09:00")


PIECES = [
    "in",
    "at",
    "on",
    "every",
    "day",
    "week",
    "hour",
    "minutes",
    "mon",
    "tomorrow",
    "9am",
    "09:00",
    "2099-02-30",
    "0",
    "5",
    "99999999999",
    "*",
    "*/5",
    "1-3",
    "L",
    "5#2",
    "²",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=5), st.integers(0, 400 * 86400))
def test_any_phrase_is_refused_or_lies_ahead(pieces, later):
    try:
        made = plan(" ".join(pieces), NOW + later, ZONE)
    except ArbiterError:
        return
    assert made.first > NOW + later
    assert not made.recur_json or next_time(made.recur_json, made.first, made.first) > made.first
