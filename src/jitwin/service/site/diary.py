"""One participant's own days, for their page."""

import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from jitwin.service import schema
from jitwin.service.database import from_json
from jitwin.service.decisions import as_it_stands, inputs_of
from jitwin.service.messages import Answer
from jitwin.service.trial import Row, Trial, now, today


class Entry(NamedTuple):
    answer: Answer
    context: dict[str, float]
    ranking: list[int]
    outcomes: dict[str, Any]


class Diary(NamedTuple):
    person: Row
    entries: dict[int, Entry]
    """The last decision of each day."""

    @property
    def day(self) -> int:
        return today(self.person)

    @property
    def now(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(now(self.person), datetime.UTC)


def diary(trial: Trial, identifier: str) -> Diary:
    decisions, reports = schema.decisions, schema.reports
    with trial.looking_at(identifier) as (connection, person):
        made, told = (
            connection.execute(
                sa.select(own).filter_by(participant=person.number).order_by(own.c.number)
            ).all()
            for own in (decisions, reports)
        )
    outcomes = {row.decision: from_json(row.facts).get("outcomes", {}) for row in told}
    entries = (
        Entry(
            as_it_stands(trial.bundle, person, row),
            dict(inputs_of(row.inputs).context),
            from_json(row.ranking),
            outcomes.get(row.number, {}),
        )
        for row in made
    )
    return Diary(person, {entry.answer.day: entry for entry in entries})
