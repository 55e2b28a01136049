"""Tables that people keep themselves: plain readings, meal logs and walk logs."""

import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.data.glucose.clock import DAY, MINUTE, read_times
from jitwin.data.glucose.records import (
    GRAMS,
    MAX_GRAMS,
    Record,
    activities,
    foods,
    insulin_rows,
    read_glucose,
    unit_in,
)
from jitwin.data.glucose.table import Table, matching

MAX_MINUTES = 1_440
_HOW = r"( local| utc| gmt)?( (yyyy|dd|mm|hh).*)?"
_DATE = f"(start )?(date|datum|day){_HOW}"
_TIMES = (
    f"((meal|walk|time) )?(begin|start|started)( at| time| date time)?{_HOW}",
    f"(meal time|eaten at){_HOW}",
    f"(local |utc |display )?(time stamp|date (and )?time|time|time of day|zeit|uhrzeit){_HOW}",
    f"start date{_HOW}",
    _DATE,
    "created at",
)
"""The names of the column of times, the most telling first."""
_END = f"((walk|time) )?(end|ended|stop|finish)( at| time| date| date time)?{_HOW}"
_UNITS = "( in)?( mg dl| mmol l| mmol)"
_GLUCOSE = (
    f"((sensor|blood|cgm) )?(glucose|glukose|gl|bg|sg|sgv|cgm)( value| level| reading)?({_UNITS})?",
    f"(blood sugar|value|reading)?{_UNITS}",
    "blood sugar|value|reading",
)
_CARBS = (
    f"(total )?(({GRAMS}) (of )?)?(carbs?|carbohydrates?|cho|kohlenhydrate)"
    f"( total| eaten| intake)?( in)?( ({GRAMS}))?"
)
_MINUTES = "min|mins|minutes?"
_WALK_MINUTES = f"walk(ed|ing)?( duration| time)? ({_MINUTES})|({_MINUTES}) walk(ed|ing)?|walk"
_LENGTHS = (_WALK_MINUTES, f"(length )?({_MINUTES})( min)?", "(walk )?duration.*|elapsed time.*")
_LONGEST_WALK = 600
_ADVISED = "(advised|advice|recommended) "
_ADVISED_GRAMS = f"{_ADVISED}(grams|carbs?|carbohydrates?|g)( ({GRAMS}))?"
_ADVISED_MINUTES = f"{_ADVISED}(walk|(walk )?({_MINUTES}))( min)?"
_INSULIN = r".*(insulin|bolus|basal).*"


def is_readings(names: list[str]) -> bool:
    named = _has(names, *_GLUCOSE[:2])
    return _has(names, *_TIMES) and (named or (_has(names, *_GLUCOSE) and not is_meal_log(names)))


def read_readings(table: Table) -> Record:
    """A time and a value. Foods and walks may stand beside them, in the rows of their times."""
    time = _times(table)
    name = table.need("glucose", *_GLUCOSE)
    if not unit_in(name) and matching([name], "value|reading"):
        table.notes.append("A column that is only called a value or a reading was read as glucose.")
    if (subject := table.find("id")) and 1 < table.text(subject).n_unique() < len(time) / 10:
        raise JitwinError(f"{table.label} has several ids. Give each person a folder of their own.")
    unit = unit_in(name)
    if unit_column := table.find("(glucose )?units?"):
        stated = table.text(unit_column).filter(table.filled(name)).drop_nulls().unique()
        units = {*map(unit_in, stated), *([unit] if unit else [])}
        if len(units) > 1 or None in units:
            raise JitwinError(f"{table.label}: every reading should be in mg/dL, or in mmol/L.")
        unit = next(iter(units), None)
    carbs, food = _carbs_column(table), table.find("(logged )?food|meal")
    advised = table.filled(table.find(_ADVISED_GRAMS)) | table.filled(table.find(_ADVISED_MINUTES))
    ate = advised | table.filled(food) | (table.amounts(carbs, MAX_GRAMS, GRAMS) > 0)
    ate |= table.holds(carbs, r"\?|unknown")
    minutes = _walk_minutes(table)
    walked = ~ate & (minutes > 0)
    return Record(
        read_glucose(table, name, time, unit=unit, device=table.find("device|sensor")),
        _foods(table.take(ate), carbs, time[ate]),
        activities(time[walked], minutes[walked], walk=True),
        time[insulin_rows(table, _INSULIN)],
        itemised=food is not None,
    )


def is_meal_log(names: list[str]) -> bool:
    return _has(names, *_TIMES) and _has(names, _CARBS, "grams( g)?", "(net )?carb.*")


def read_meal_log(table: Table) -> Record:
    time = _times(table)
    return Record(
        foods=_foods(table, _carbs_column(table), time),
        doses=time[insulin_rows(table, _INSULIN)],
        itemised=True,
    )


def is_walk_log(names: list[str]) -> bool:
    other_diary = _has(names, ".*(food|protein|sleep|gluc).*|meal")
    return _has(names, *_TIMES) and _has(names, *_LENGTHS, _END) and not other_diary


def read_walk_log(table: Table) -> Record:
    time = _times(table)
    minutes = read_minutes(table, table.find(*_LENGTHS))
    if np.isnan(minutes).any() and (end := table.find(_END)):
        seconds = read_times(table, end, table.find(_DATE) or table.find(*_TIMES)) - time
        past_midnight = (seconds < -DAY * 3 / 4) & (seconds > -DAY)
        minutes = np.where(np.isnan(minutes), (seconds + DAY * past_midnight) / MINUTE, minutes)
    table.refuse(
        ~(minutes >= 0), "this walk has no length, or ends before it starts. Write 0 for no walk."
    )
    table.refuse(np.isnan(time), "this walk has no start time. Add it, or remove the row.")
    kind = table.find(
        "(activity|exercise|workout|sport) (type|kind)",
        "activity|exercise|workout|sport",
        "type|kind|(activity|exercise|workout) name",
    )
    if kind is None:
        table.notes.append("A log names no type of activity, so each of its rows counts as a walk.")
    walk = (kind is None) | (table.holds(kind, "walk|stroll") & ~table.holds(kind, "run|jog"))
    _refuse_long(table, minutes * walk)
    return Record(
        activities=activities(time, minutes, walk),
        doses=time[insulin_rows(table, _INSULIN)],
        lists_walks=True,
    )


def read_minutes(table: Table, name: str | None) -> Array:
    """Lengths of time, written as hh:mm:ss or as numbers whose unit is stated."""
    minutes = np.full(len(table.rows), np.nan)
    if name is None:
        return minutes
    text = table.text(name).str.replace(
        r"^(1899-12-3\d|1904-01-01) ", ""
    )  # A spreadsheet's time cell.
    if matching([name], ".* h?h mm"):
        text = text.str.replace(r"^(\d+:\d\d)$", "${1}:00")
    elif matching([name], "[^h]* mm ss"):
        text = text.str.replace(r"^(\d+:\d\d)$", "0:${1}")
    parts = text.str.extract_groups(r"^(\d\d?):([0-5]?\d):([0-5]\d(?:\.\d+)?)$").struct.unnest()
    minutes = parts.cast(pl.Float64, strict=False).to_numpy() @ np.array([60, 1, 1 / 60])
    plain = table.filled(name) & np.isnan(minutes)
    numbers = table.take(plain)
    units = {f"(.* )?({_MINUTES})( walk.*)?": 1, r".*\b(s|secs?|seconds)": 1 / 60, r".*\bhours": 60}
    scale = next((scale for unit, scale in units.items() if matching([name], unit)), None)
    numbers.refuse(
        numbers.holds(name, ":") | ((scale is None) & ~numbers.holds(name, f"({_MINUTES})$")),
        f"column '{name}' does not say its unit. Write hh:mm:ss, or give minutes in a column "
        "called 'minutes'.",
    )
    scale = scale or 1
    minutes[plain] = scale * numbers.amounts(name, round(MAX_MINUTES / scale), _MINUTES)
    return minutes


def _has(names: list[str], *patterns: str) -> bool:
    return any(matching(names, pattern) for pattern in patterns)


def _times(table: Table) -> Array:
    person = table.find("(participant|subject|patient|person|user)( id)?")
    if person and table.text(person).drop_nulls().n_unique() > 1:
        raise JitwinError(f"{table.label} holds several people. Give each a folder of their own.")
    name = table.need("times", *_TIMES)
    time = read_times(table, name, next(iter(matching(table.names, _DATE)), None))
    if len(known := time[~np.isnan(time)]) > 1 and (known % DAY == 0).all():
        raise JitwinError(f"{table.label}: column '{name}' holds days but no times of day.")
    return time


def _carbs_column(table: Table) -> str | None:
    if name := table.find(_CARBS):
        return name
    if matching(table.names, "(net |total )?carb.*"):
        raise JitwinError(
            f"{table.label} has a column about carbohydrate, but not plainly the grams eaten. "
            "Servings and exchanges are not grams. Put the grams in a column called 'carbs'."
        )
    if name := table.find("grams( g)?"):
        table.notes.append("A column of grams was read as carbohydrate, not as the food's weight.")
    return name


def _foods(table: Table, carbs: str | None, time: Array) -> pl.DataFrame:
    grams, minutes = table.find(_ADVISED_GRAMS), table.find(_ADVISED_MINUTES)
    if set(matching(table.names, f"{_ADVISED}.+")) - {grams, minutes}:
        table.notes.append("Advice was read only from advised_grams and advised_minutes.")
    return foods(
        time,
        table.amounts(carbs, MAX_GRAMS, GRAMS),
        table.amounts(grams, MAX_GRAMS, GRAMS),
        table.amounts(minutes, MAX_MINUTES, _MINUTES),
        _walk_minutes(table),
    )


def _walk_minutes(table: Table) -> Array:
    minutes = read_minutes(table, table.find(_WALK_MINUTES))
    _refuse_long(table, minutes)
    return minutes


def _refuse_long(table: Table, walk_minutes: Array) -> None:
    """A spreadsheet turns 15:00, typed for minutes and seconds, into 15 hours."""
    table.refuse(
        walk_minutes > _LONGEST_WALK,
        f"a walk should last at most {_LONGEST_WALK} minutes. Correct its length.",
    )
