"""Which eating occasions count as meals, and what each meal holds."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import SHARED
from glucose_files import (
    DAWN,
    MEALS,
    MG,
    ZONE,
    assert_breakfast,
    dexcom,
    libre,
    plain,
    read,
    reasons,
    trace,
)
from jitwin import JitwinError
from jitwin.data.glucose.person import FileSettings, Reason, files_in, read_person


def log(*rows, header="time,carbs"):
    return header + "\n" + "".join(f"2024-03-25 {row}\n" for row in rows)


def starts(person):
    return [f"{start:%H:%M}" for start in person.meals.start.tolist()]


def assert_reconciled(person):
    left_out = sum(occasion.rows for occasion in person.left_out)
    placed = person.intakes_in_meals + left_out + person.duplicate_intakes
    assert placed == sum(file.intakes for file in person.files)


@pytest.mark.parametrize(
    ("rows", "counted", "left_out"),
    [
        (["08:00,6", "08:15,4"], ["08:00"], []),
        (["08:00,6", "08:10,3.9"], [], [Reason.SMALL]),
        (["07:00,4.9", "08:00,45"], ["08:00"], [Reason.SMALL]),
        (["07:00,5", "08:00,45"], [], [Reason.SMALL, Reason.NOT_FASTING]),
        (["08:00,45", "09:31,45"], ["08:00"], [Reason.NOT_FASTING]),
        (["08:00,45", "10:00,45"], ["08:00", "10:00"], []),
        (["06:04,45", "12:31,45"], [], [Reason.NO_BASELINE, Reason.GAP]),
        (["06:05,45", "12:30,45"], ["06:05", "12:30"], []),
        (["06:30,?", "08:30,45"], ["08:30"], [Reason.UNKNOWN_GRAMS]),
    ],
)
def test_the_rule_at_its_edges(tmp_path, rows, counted, left_out):
    person = read(tmp_path, plain(), log(*rows))
    assert (starts(person), reasons(person)) == (counted, left_out)


def test_every_intake_of_the_window_is_kept_by_minute(tmp_path):
    person = read(tmp_path, plain(), log("08:00,20", "08:00,20", "09:30,7") + ",30\n")
    assert person.meals.grams[0].tolist() == [40] + [0] * 89 + [7]
    assert person.left_out == [(None, Reason.NO_TIME, 1)]


def test_the_baseline_knows_nothing_of_the_rise(tmp_path):
    jump = [(time, 100 if time.hour < 8 else 200) for time, _ in trace()]
    meals = read(tmp_path, plain(jump), log("07:58,45")).meals
    assert np.allclose([meals.baseline * MG, meals.slope], [[100], [0]])
    assert np.allclose(meals.rise[0, :2] * MG, [60, 100])


@pytest.mark.parametrize("step", [5, 15])
def test_one_missed_reading_is_bridged_but_two_are_a_gap(tmp_path, step):
    readings, at = trace(step=step), 150 // step
    assert starts(read(tmp_path, libre(readings[:at] + readings[at + 1 :]))) == ["08:00"]
    assert reasons(read(tmp_path, libre(readings[:at] + readings[at + 2 :]))) == [Reason.GAP]


def test_a_meal_in_two_files_is_not_doubled(tmp_path):
    for rows in (["08:00,45"], ["08:00,30", "08:00,15"], ["08:00,"]):
        person = read(tmp_path, dexcom(), log(*rows))
        assert_breakfast(person)
        assert person.duplicate_intakes == 1
    later = read(tmp_path, dexcom(), log("08:20,44"))
    assert (starts(later), later.meals.grams.sum()) == (["08:20"], 44)
    assert read(tmp_path, dexcom(), log("08:00,45", "08:25,20")).meals.grams.sum() == 65
    assert reasons(read(tmp_path, dexcom(), log("08:05,70"))) == [Reason.DISPUTED_FOOD]


def test_advice_stays_with_its_meal(tmp_path):
    def advised(*rows, readings=None):
        header = "time,carbs,advised_grams,advised_minutes"
        return read(tmp_path, readings or plain(), log(*rows, header=header))

    person = advised("08:00,2,10,5", "08:05,2,10,5", "09:45,45,,", "12:00,45,,")
    assert (starts(person), reasons(person)) == (["08:00", "12:00"], [Reason.TOO_SOON])
    assert np.array_equal(person.meals.advised_grams, [10, np.nan], equal_nan=True)
    assert np.array_equal(person.meals.advised_minutes, [5, np.nan], equal_nan=True)
    assert advised("08:00,,30,5", readings=dexcom()).meals.advised_grams.tolist() == [30]
    assert reasons(advised("08:00,45,30,5", "08:05,5,60,5")) == [Reason.MIXED_ADVICE]
    assert reasons(advised("08:00,45,,", "08:40,30,30,5"))[0] == Reason.MIXED_ADVICE


@pytest.mark.parametrize(
    "walks",
    [
        [log("08:15,20", header="start,minutes")],
        [log("08:15,00:20:00,Walking", "13:00,01:00:00,Run", header="time,duration,activity")],
        [log("08:15,1200", header="Start Time,Duration (s)")],
        [log("08:15,08:35", header="start,end")],
        ["date,start time,end time\n25/03/2024,8:15,8:35\n"],
        [log("08:15,20", header="start,minutes"), log("08:16,18", header="start,minutes")],
        [log("08:00,45,20", header="time,carbs,walk_minutes")],
        [log("08:00,40,20", "08:00,5,20", "08:00,0,0", header="time,carbs,walk_minutes")],
        [log("08:00,45,25", header="time,carbs,walk_minutes"), log("08:15,20", header="time,min")],
    ],
)
def test_ways_to_log_one_walk(tmp_path, walks):
    person = read(tmp_path, dexcom(), *walks)
    assert_breakfast(person)
    assert person.meals.walks[0].tolist() == [0] * 15 + [20] + [0] * 75
    assert person.meals.walks_known.tolist() == [True]
    assert ("walk_minutes" in walks[0]) == any("15 minutes" in note for note in person.notes)


def test_no_record_of_walks_is_not_no_walk(tmp_path):
    meals = MEALS + "2024-03-26 08:00,45\n"
    walks = log("19:00,20", header="start,minutes")
    person = read(tmp_path, plain(trace(hours=30)), meals, walks)
    assert person.meals.walks_known.tolist() == [True, False]
    one_log = log("08:00,45,0", "12:00,45,", header="time,carbs,walk_minutes")
    assert read(tmp_path, plain(), one_log).meals.walks_known.tolist() == [True, False]


def test_exercise_that_the_meal_cannot_hold(tmp_path):
    def with_activity(row, export=None):
        return read(tmp_path, export or dexcom(), log(row, header="start,minutes,type"))

    assert reasons(with_activity("09:00,20,Cycling")) == [Reason.EXERCISE]
    assert reasons(with_activity("07:50,20,Walk")) == [Reason.WALKING]
    assert reasons(with_activity("07:40,20,Walk")) == []
    untyped = dexcom(extra="9,2024-03-25T08:15:00,Exercise,Light,,,Phone,,,,00:20:00\n")
    assert reasons(read(tmp_path, untyped)) == [Reason.EXERCISE]
    assert with_activity("08:15,20,Walk", untyped).meals.walks.sum() == 20


@pytest.mark.parametrize("step", [5, 15])
def test_a_repeated_hour_is_seen_without_a_time_zone(tmp_path, step):
    again = [(t + timedelta(seconds=2), v + 6) for t, v in trace(step=step) if t.hour == 9]
    person = read(tmp_path, plain(trace(step=step) + again), log("08:00,45", "12:15,45"))
    assert (starts(person), reasons(person)) == (["12:15"], [Reason.CLOCK])


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_meals_at_a_change_of_the_clocks_are_left_out(tmp_path, day):
    in_utc = trace(datetime.fromisoformat(day) - timedelta(hours=4), hours=14)
    meals = f"time,carbs\n{day} 02:00,45\n{day} 08:00,45\n"
    person = read(tmp_path, plain(in_utc, "%Y-%m-%dT%H:%MZ"), meals, time_zone=ZONE)
    assert (starts(person), reasons(person)) == (["08:00"], [Reason.CLOCK])


FOODS = st.lists(st.tuples(st.integers(0, 480), st.sampled_from(["", 0, 3, 12, 45])), max_size=10)


@settings(max_examples=40)
@given(FOODS, FOODS)
def test_every_food_is_accounted_for(tmp_path_factory, first, second):
    def diary(foods):
        return log(*(f"{DAWN + timedelta(minutes=at):%H:%M},{grams}" for at, grams in foods))

    folder = tmp_path_factory.mktemp("person")
    assert_reconciled(read(folder, plain(), diary(first), diary(second)))
    once = read(folder, plain(), diary(first))
    twice = read(folder, plain(), diary(first[::-1]), plain(), diary(first))
    assert (twice.left_out, twice.duplicate_intakes) == (once.left_out, len(first))
    assert np.array_equal(twice.meals.grams, once.meals.grams)
    minutes = [(start - DAWN).seconds // 60 for start in once.meals.start.tolist()]
    eaten = [sum(grams for at, grams in first if 0 <= at - start <= 90) for start in minutes]
    assert once.meals.grams.sum(axis=1).tolist() == eaten


def test_big_ideas():
    if not (root := SHARED / "data" / "big-ideas").exists():
        pytest.skip("the BIG IDEAs data are not in ../shared")
    with pytest.raises(JitwinError, match=r"Food_Log_003\.csv has no header"):
        read_person(files_in(root / "003"), FileSettings())
    options = FileSettings(columns="date,time,time_begin,,,,,,total_carb")
    counts = Counter()
    for folder in root.glob("0*"):
        if folder.name in ("007", "013", "015", "016"):
            with pytest.raises(JitwinError, match=r"Food_Log.*do not overlap.* 14\d days before"):
                read_person(files_in(folder), options)
            continue
        assert_reconciled(person := read_person(files_in(folder), options))
        counts.update(people=1, meals=len(person.meals))
    assert counts == {"people": 12, "meals": 314}
