"""Which slots fire, whatever the clock does."""

import random
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

import pytest

from mini_ork.automations import claim
from mini_ork.config.schedule import Schedule
from mini_ork.state.automations import AutomationRow, automation_rows
from mini_ork.state.db import Store

HOUR, DAY = 3600, 86400
ZONES = (
    "Europe/Berlin America/New_York America/Santiago America/Havana Australia/Lord_Howe Pacific/Chatham "
    "Africa/Cairo Antarctica/Troll Asia/Kathmandu UTC"
)
ids = map(str, count())


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def ticking(tmp_path):
    """Adds an automation, and gives a function from the times of ticks to the slots that they fire."""
    with Store(tmp_path / "unused", in_memory=True) as store:

        def add(cron, zone, now):
            store.execute("DELETE FROM automations")
            due_at = next(Schedule(cron, zone).after(now))
            store.insert("automations", AutomationRow("a", cron, zone, "", "", "", "{}", "", due_at, now)._asdict())

            def fired(*times):
                taken = (claim(store, automation_rows(store)[0], each, ids.__next__) for each in times)
                return [each.slot for each in taken if each]

            return fired

        yield add


def every(step, start, seconds):
    return range(int(start), int(start + seconds), step)


@pytest.mark.parametrize(
    ("cron", "start", "slots"),
    [
        ("30 2 * * *", "2027-03-28T00:10+01:00", ["2027-03-28T03:00+02:00"]),
        ("30 2 * * *", "2027-10-31T00:10+02:00", ["2027-10-31T02:30+02:00"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", []),
        ("0 * * * *", "2027-10-31T01:10+02:00", [f"2027-10-31T0{hour}:00+00:00" for hour in range(4)]),
    ],
)
def test_daylight_saving(ticking, cron, start, slots):
    assert ticking(cron, "Europe/Berlin", at(start))(*every(60, at(start), 4 * HOUR)) == [at(each) for each in slots]


def test_a_week_asleep_is_one_run(ticking):
    start = at("2027-05-01T00:00Z")
    assert ticking("* * * * *", "UTC", start)(*[start + 7 * DAY + 30] * 3) == [start + 7 * DAY]


def test_a_clock_set_back_repeats_nothing(ticking):
    start = at("2027-05-01T00:00Z")
    fired = ticking("@hourly", "UTC", start)
    assert len(fired(*every(600, start, 3.5 * HOUR))) == 3
    assert fired(*every(600, start, 4.5 * HOUR)) == [start + 4 * HOUR]


def test_a_clock_that_was_far_ahead_silences_nothing(ticking):
    start = at("2027-05-01T00:00Z")
    fired = ticking("@hourly", "UTC", start)
    assert fired(start + 9000 * DAY) == [start + 9000 * DAY]
    assert fired(*every(600, start, 2.5 * HOUR)) == [start + HOUR, start + 2 * HOUR]


def test_one_added_while_the_clock_was_ahead_fires(ticking):
    start = at("2027-05-01T00:00Z")
    assert ticking("@hourly", "UTC", start + 900 * DAY)(start, start + HOUR) == [start + HOUR]


def test_a_clock_that_was_lost_fires_nothing_from_before_the_automation(ticking):
    start = at("2027-05-01T10:00Z")
    assert ticking("@daily", "UTC", start)(5, start + 60, start + DAY) == [start + 14 * HOUR]


def near_a_change(rng, zone):
    days = every(DAY, at(f"{rng.randint(2024, 2036)}-01-01T00:00Z"), 365 * DAY)
    offset = [datetime.fromtimestamp(day, ZoneInfo(zone)).utcoffset() for day in days]
    return rng.choice([day for day, a, b in zip(days, offset, offset[1:], strict=False) if a != b] or days) - HOUR


def expected(minutes, hours, fixed, zone, start, end):
    """By watching the wall clock. A fixed time fires when the wall first reaches it; a wildcard whenever it shows."""
    slots, reached = [], None
    for moment in range(start, end + 1, 60):
        wall = (moment + int(datetime.fromtimestamp(moment, ZoneInfo(zone)).utcoffset().total_seconds())) // 60
        shown = range(reached + 1, wall + 1) if fixed and reached else [wall]
        if moment > start and any(each % 60 in minutes and each // 60 % 24 in hours for each in shown):
            slots.append(moment)
        reached = max(reached or wall, wall)
    return slots


@pytest.mark.parametrize("seed", range(120))
def test_slots_over_times_and_zones(ticking, seed):
    rng = random.Random(seed)
    zone = rng.choice(ZONES.split())
    minute, minutes = rng.choice([("0", {0}), ("15,45", {15, 45}), ("30", {30}), ("*/20", {0, 20, 40})])
    hour, hours = rng.choice([("*", range(24)), ("*/2", range(0, 24, 2)), ("0", {0}), ("2", {2}), ("1-3", {1, 2, 3})])
    cron, start = f"{minute} {hour} * * *", near_a_change(rng, zone)
    end = start + 2 * DAY
    slots = expected(minutes, hours, "*" not in minute + hour, zone, start, end)
    assert list(takewhile(lambda slot: slot <= end, Schedule(cron, zone).after(start))) == slots, (cron, zone)

    fired, before = ticking(cron, zone, start), start
    for now in sorted(rng.uniform(start, end) for _ in range(40)):
        assert fired(now, now) == [slot for slot in slots if before < slot <= now][-1:], (cron, zone)
        before = now

    fired = ticking(cron, zone, start)
    wild = fired(*(rng.uniform(start, end) for _ in range(30)))
    later = fired(start, *slots)
    assert sorted(wild + later) == slots, (cron, zone)
