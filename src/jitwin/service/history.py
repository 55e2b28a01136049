"""The log as arrays, and the policy's state as a fold of its updates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from jitwin.core.arrays import Array
from jitwin.service import schema
from jitwin.service.algorithm import Batch
from jitwin.service.database import from_json
from jitwin.service.decisions import inputs_of
from jitwin.service.packing import from_bytes
from jitwin.service.trial import Trial

_LEAST_ROWS = 128


class Mark(NamedTuple):
    """How far the updates have taken one person."""

    closed: int
    """Their first date that has not ended, counted from the trial's first."""
    observed: int = 0
    received: int = 0
    learned: int = 0
    reports: int = 0


class Night(NamedTuple):
    """What one update took in."""

    marks: dict[int, Mark]
    learners: set[int]
    number: int | None


class Snapshot(NamedTuple):
    shared: Array
    people: dict[int, Array]
    marks: dict[int, Mark]


class Decided(NamedTuple):
    date: int
    """Counted from the trial's first."""
    inputs: Array
    drawn: Array
    """The action, whether it was eligible, and each action's chance."""
    note: Array
    is_plain: bool
    """Whether it went to the participant without a review."""


class History:
    """Each person's decisions and reports: all, or those that an update has yet to finish with."""

    def __init__(self, trial: Trial, connection: sa.Connection, after: int | None = None) -> None:
        self._bundle, self._algorithm = trial.bundle, trial.algorithm
        self.decisions: dict[int, dict[int, Decided]] = defaultdict(dict)
        self._reports: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)
        first_date = connection.scalar(sa.select(schema.trial.c.first_date))
        decisions, reports = schema.decisions.c, schema.reports.c
        names = (
            "participant",
            "number",
            "inputs",
            "action",
            "eligible",
            "probabilities",
            "note",
            "status",
        )
        wanted = sa.select(*decisions[names], schema.participants.c.start)
        for row in _since(connection, wanted, decisions.number, after):
            inputs = inputs_of(row.inputs)
            self.decisions[row.participant][row.number] = Decided(
                row.start + inputs.day - first_date,
                self._algorithm.vector(inputs),
                np.array([row.action, row.eligible, *from_json(row.probabilities)]),
                from_bytes(row.note),
                row.status == "delivered",
            )
        wanted = sa.select(*reports["participant", "decision", "number", "facts"])
        for who, decision, number, facts in _since(connection, wanted, reports.decision, after):
            self._reports[who, decision][number] = facts

    def facts(self, who: int, decision: int, reports: float = np.inf) -> dict[str, Any]:
        """As they stood when the person had so many reports."""
        own = self._reports.get((who, decision), {})
        known = [number for number in own if number < reports]
        return from_json(own[max(known)]) if known else {}

    def caught_up(self, snapshot: Snapshot, who: int, decisions: int) -> Array:
        """The person's state once they have had so many."""
        state, first = snapshot.people.get(who), snapshot.marks.get(who, Mark(0)).observed
        state = self._algorithm.enrol(snapshot.shared) if state is None else state
        for number in range(first, decisions):
            decided = self.decisions[who][number]
            state = self._algorithm.observe(state, decided.inputs, int(decided.drawn[0]))
        return state

    def after(self, old: Snapshot, night: Night, known: Mapping[int, Mark]) -> Snapshot:
        """One update. `known` says how many of each person's reports count."""
        algorithm, shared, marks = self._algorithm, old.shared, old.marks | night.marks
        if not night.marks:
            return old
        people = old.people | {
            who: self.caught_up(old, who, own.observed) for who, own in night.marks.items()
        }
        # A person's number is their place, as in a simulated trial. Gaps hold blank states.
        states = np.tile(algorithm.enrol(shared), (_padded(1 + max(people)), 1))
        states[list(people)] = list(people.values())

        def batch(count: str) -> Batch:
            rows = [
                (who, number, self.facts(who, number, known[who].reports))
                for who, own in night.marks.items()
                for number in range(
                    getattr(old.marks.get(who, Mark(0)), count), getattr(own, count)
                )
            ]
            return self._batch(rows, len(states))

        received = batch("received")
        states[list(night.marks)] = algorithm.receive(states, received)[list(night.marks)]
        if night.learners and night.number is not None:
            is_same = self._bundle.decider.routine.update_every == 1
            shared, learned = algorithm.learn(
                shared, states, received if is_same else batch("learned"), night.number
            )
            changed = list(people if self._bundle.decider.policy.pools else night.learners)
            states[changed] = learned[changed]
        return Snapshot(shared, {who: states[who] for who in people}, marks)

    def rebuilt(self, nights: Sequence[Night]) -> Snapshot:
        """From the start, with each outcome as it was known at the last of the nights."""
        known = {who: mark for night in nights for who, mark in night.marks.items()}
        snapshot = Snapshot(self._algorithm.start(), {}, {})
        for night in nights:
            snapshot = self.after(snapshot, night, known)
        return snapshot

    def _batch(self, rows: list[tuple[int, int, dict[str, Any]]], people: int) -> Batch:
        """A round for each date and slot, as in a simulated trial."""
        bundle, layout, algorithm = self._bundle, self._bundle.layout, self._algorithm
        times = [
            (self.decisions[who][n].date, self.decisions[who][n].inputs[1]) for who, n, _ in rows
        ]
        rounds = {time: index for index, time in enumerate(sorted(set(times)))}
        sizes = {
            "inputs": algorithm.width,
            "probabilities": layout.actions,
            "note": algorithm.note.size,
        }
        sizes |= {"outcomes": algorithm.outcomes.size, "context_after": len(layout.context)}
        shape = _padded(len(rounds), max(_LEAST_ROWS // people, 1)), people
        batch = Batch(
            *(np.zeros(shape + (sizes.get(name, 0),) * (name in sizes)) for name in Batch._fields)
        )
        blanks = {
            name: np.full(size, np.nan) for name, size in sorted(bundle.outcome_sizes.items())
        }
        needed = [name in bundle.reads for name in layout.context]
        for time, (who, number, facts) in zip(times, rows, strict=True):
            decided = self.decisions[who][number]
            context = decided.inputs[algorithm.width - len(layout.context) :]
            after = facts.get("context_after", {})
            delivered = decided.drawn[0] if decided.is_plain else facts.get("delivered")
            # A row that lacks what the policy reads, or that delivered nothing, teaches nothing.
            counts = np.isfinite([*context[needed], *decided.note]).all()
            counts &= delivered is not None or layout.has_untreated
            outcomes = blanks | facts.get("outcomes", {}) if counts else blanks
            values = (
                1,
                decided.inputs,
                *decided.drawn[:2],
                decided.drawn[2:],
                np.nan_to_num(decided.note, posinf=0, neginf=0),
                delivered or 0,
                facts.get("left", False),
                np.hstack(list(outcomes.values())),
                [after.get(*pair) for pair in zip(layout.context, context, strict=True)],
            )
            for array, value in zip(batch, values, strict=True):
                array[rounds[time], who] = value
        return batch


def nights_of(connection: sa.Connection) -> list[tuple[Any, Night]]:
    """Every published update in order, with what it took in."""
    updates, marks = schema.updates.c, schema.marks.c
    query = sa.select(*updates["id", "version", "night", "rebuilt", "rests_on_erased"])
    published = connection.execute(
        query.where(updates.version.is_not(None)).order_by(updates.version)
    ).all()
    nights = {row.id: Night({}, set(), row.night) for row in published}
    for update, who, learns, *mark in connection.execute(
        sa.select(*marks["update", "participant", "learns", *Mark._fields])
    ):
        if update in nights:
            nights[update].marks[who] = Mark(*mark)
            nights[update].learners.update([who] * learns)
    return [(row, nights[row.id]) for row in published]


def _since(
    connection: sa.Connection,
    wanted: sa.Select[Any],
    number: sa.ColumnElement[int],
    update: int | None,
) -> Iterator[Any]:
    """One query for each person, so that no planner is tempted to read the whole log."""
    people, states = schema.participants, schema.states
    own = sa.and_(states.c.participant == people.c.number, states.c["update"] == (update or -1))
    everyone = sa.select(people.c.number, states.c.learned, people.c.decided).outerjoin(states, own)
    wanted = wanted.join_from(number.table, people).where(
        people.c.number == sa.bindparam("who"), number >= sa.bindparam("first")
    )
    for who, learned, decided in connection.execute(everyone).all():
        if (first := learned or 0) < decided:
            yield from connection.execute(wanted, {"who": who, "first": first})


def _padded(size: int, least: int = 8) -> int:
    """A power of two, so that few sizes need compiling."""
    return max(least, 1 << (size - 1).bit_length())
