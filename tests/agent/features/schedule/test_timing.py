from datetime import datetime

import pytest

from transom.agent.features.schedule.timing import parse, split_when
from transom.agent.protocol.errors import ToolError

NEW_YORK = "America/New_York"


def at(text):
    return datetime.fromisoformat(text).timestamp()


def times(when, zone, now, count=3):
    timing = parse(when, zone, at(now))
    return [timing.show(each)[9:] for each in timing.upcoming(at(now), count)]


def test_a_time_in_the_spring_gap_runs_once_at_its_end():
    found = times("30 2 * * *", NEW_YORK, "2027-03-13T00:00-05:00")
    assert found == ["03-13 02:30 EST", "03-14 03:00 EDT", "03-15 02:30 EDT"]
    assert times("at 2027-03-14 02:30", NEW_YORK, "2027-03-13T00:00Z") == ["03-14 03:30 EDT"]


def test_a_time_in_the_autumn_fold_runs_once():
    found = times("30 1 * * *", NEW_YORK, "2027-11-07T00:00-04:00", 2)
    assert found == ["11-07 01:30 EDT", "11-08 01:30 EST"]
    assert times("30 1 * * *", NEW_YORK, "2027-11-07T01:10-05:00", 1) == ["11-08 01:30 EST"]


@pytest.mark.parametrize("when", ["0 * * * *", "every 1h"])
def test_hourly_jobs_follow_real_time_through_a_fold(when):
    found = times(when, NEW_YORK, "2027-11-07T00:00-04:00")
    assert found == ["11-07 01:00 EDT", "11-07 01:00 EST", "11-07 02:00 EST"]


def test_the_zone_is_the_jobs_own():
    now = at("2027-01-01T00:00Z")
    assert parse("0 9 * * *", "asia/kolkata", now).after(now) == at("2027-01-01T03:30Z")
    assert parse("at 9:00", "Pacific/Auckland", now).after(now) == at("2027-01-01T20:00Z")


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("every 10m", "00:10"),
        ("every 1h 30m", "01:30"),
        ("every 1h30m", "01:30"),
        ("Every hour", "01:00"),
        ("in 2 hours", "02:00"),
        ("in 1.5h", "01:30"),
        ("at 5:30pm", "17:30"),
        ("at 2027-01-01T09:00", "09:00"),
        ("*/15 * * * *", "00:15"),
        ('cron "0 9 * * mon-fri"', "09:00"),
        ("@hourly", "01:00"),
        ("every day at 09:05", "09:05"),
        ("Every day at 9pm", "21:00"),
        ("every day at 9:00 p.m.", "21:00"),
    ],
)
def test_times_as_people_write_them(line, first):
    when, rest = split_when(f"{line} 3 more checks")
    assert rest == "3 more checks"
    assert times(when, "UTC", "2027-01-01T00:00Z", 1) == [f"01-01 {first} UTC"]


@pytest.mark.parametrize(
    ("when", "zone", "words"),
    [
        ("every 0m", "UTC", "one second to ten years"),
        ("in 999999999w", "UTC", "one second to ten years"),
        ("at 2020-01-01 09:00", "UTC", "already passed"),
        ("at 2027-02-30 09:00", "UTC", "no real time"),
        ("at 25:00", "UTC", "no real time"),
        ("61 * * * *", "UTC", "bad minute"),
        ("0 0 31 2 *", "UTC", "bad day-of-month"),
        ("'* * * * * *'", "UTC", "five fields"),
        ("soon", "UTC", "not a time"),
        ("in 1h", "Europe/Berln", "Did you mean Europe/Berlin"),
        ("in 1h", "../x", "no time zone"),
    ],
)
def test_bad_times_are_explained(when, zone, words):
    with pytest.raises(ToolError, match=words):
        parse(when, zone, at("2027-01-01T00:00Z"))


def test_a_second_time_is_not_taken_for_the_prompt():
    with pytest.raises(ToolError, match="“in 1d at 09:00” is two times"):
        split_when("in 1d at 09:00 deploy")
    assert split_when("in 2h at 17:30 the train leaves") == ("in 2h", "at 17:30 the train leaves")
