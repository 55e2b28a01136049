"""Updates the policy when participants' days end. Requests go on meanwhile.

An update reads the log at one moment, works, and stores its results where no request looks. One
small transaction then publishes them. If it fails first, or loses to another, nothing changed.
"""

import functools
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from jitwin.service import schema
from jitwin.service.history import History, Mark, Night, Snapshot, nights_of
from jitwin.service.packing import from_bytes, to_bytes
from jitwin.service.trial import Row, Trial, local_date, now

_GRACE = 3600
"""Seconds after a participant's midnight from which a missing update counts as stalled."""
_CHUNK = 200


def update_in_worker(folder: Path, url: str | None, rehearsal: bool, secret: int) -> bool:
    return update(_opened(folder, url, rehearsal, secret))


@functools.lru_cache(maxsize=1)
def _opened(folder: Path, url: str | None, rehearsal: bool, secret: int) -> Trial:
    """The `secret` only tells this log from an earlier one in the same place."""
    return Trial(folder, url, rehearsal)


def update(trial: Trial) -> bool:
    """Whether one was due, and was published."""
    published = _update(trial)
    with trial.database.reading() as connection:
        erasures = connection.scalar(sa.select(schema.trial.c.erasures))
    if erasures:
        trial.database.scrub()
    return published


def _update(trial: Trial) -> bool:
    with trial.database.reading() as connection:
        whole = connection.execute(sa.select(schema.trial)).one()
        current = connection.execute(sa.select(schema.updates).filter_by(id=whole.current)).one()
        due, rebuilds = (
            _due(trial, connection, whole, now(whole)),
            current.erasures < whole.erasures,
        )
        if not due and not rebuilds:
            return False
        rebuilds = rebuilds or any(_was_corrected(connection, person) for person in due)
        history = History(trial, connection, None if rebuilds else whole.current)
        earlier = [night for _, night in nights_of(connection)] if rebuilds else []
        old = Snapshot(from_bytes(current.shared), {}, {})
        for row in connection.execute(sa.select(schema.states).filter_by(update=whole.current)):
            old.people[row.participant], old.marks[row.participant] = (
                from_bytes(row.state),
                _mark(row),
            )

    night = _tonight(trial, history, whole, due)
    new = history.rebuilt([*earlier, night]) if rebuilds else history.after(old, night, night.marks)
    try:
        return _publish(trial, whole, night, new, rebuilds)
    except sa.exc.IntegrityError:  # Someone was erased meanwhile, or another update won.
        return False


def is_stalled(trial: Trial, connection: sa.Connection, whole: Row) -> bool:
    due = _due(trial, connection, whole, now(whole) - _GRACE)
    return any(person.waiting is not None for person in due)


def _due(trial: Trial, connection: sa.Connection, whole: Row, moment: float) -> list[Row]:
    """Those whose day has ended since their last update, and who have something to teach.

    `waiting` is the time of their first decision that the policy has not learned from.
    """
    people, states, decisions = schema.participants.c, schema.states.c, schema.decisions.c
    own = sa.and_(states.participant == people.number, states["update"] == whole.current)
    unlearned = decisions.number == sa.func.coalesce(states.learned, 0)
    names = ("number", "time_zone", "start", "decided", "reported")
    query = (
        sa.select(*people[names], *states[Mark._fields], decisions.time.label("waiting"))
        .outerjoin_from(schema.participants, schema.states, own)
        .outerjoin(schema.decisions, sa.and_(decisions.participant == people.number, unlearned))
        .where(people.decided > 0)
        .order_by(people.number)
    )
    date_in = functools.cache(functools.partial(local_date, moment))

    def is_due(person: Row) -> bool:
        date = date_in(person.time_zone)
        if person.closed is not None and date <= whole.first_date + person.closed:
            return False
        if person.waiting is None:
            return person.reports < person.reported
        return date > person.start + person.waiting // trial.bundle.layout.slots

    return list(filter(is_due, connection.execute(query)))


def _mark(row: Row) -> Mark:
    return Mark(*(getattr(row, name) for name in Mark._fields))


def _was_corrected(connection: sa.Connection, person: Row) -> bool:
    """Whether there is news of a decision that the policy has already taken in."""
    if not person.received or person.reports == person.reported:
        return False
    reports = schema.reports.c
    news = sa.select(reports.decision).where(
        reports.participant == person.number, reports.number >= person.reports
    )
    return min(connection.scalars(news)) < person.received


def _tonight(trial: Trial, history: History, whole: Row, due: list[Row]) -> Night:
    """A person's rows go in order: each once its day is over, and it is reported or given up on."""
    every, night = trial.bundle.decider.routine.update_every, Night({}, set(), None)
    for person in due:
        who, date = person.number, local_date(now(whole), person.time_zone) - whole.first_date
        old = Mark(person.start - whole.first_date) if person.closed is None else _mark(person)
        received = old.received
        while (
            received < person.decided and (age := date - history.decisions[who][received].date) > 0
        ):
            if age <= trial.bundle.wait_days and "outcomes" not in history.facts(who, received):
                break
            received += 1
        first = history.decisions[who].get(old.learned)
        if learns := bool(first and date // every > max(old.closed, first.date) // every):
            night.learners.add(who)
        night.marks[who] = Mark(
            date, person.decided, received, received if learns else old.learned, person.reported
        )
    return night._replace(
        number=max((night.marks[who].closed for who in night.learners), default=None)
    )


def _publish(trial: Trial, whole: Row, night: Night, new: Snapshot, rebuilt: bool) -> bool:
    updates, writing = schema.updates, trial.database.writing
    row = {"at": now(whole), "night": night.number, "rebuilt": rebuilt, "erasures": whole.erasures}
    with writing() as connection:
        row |= {"rests_on_erased": False, "shared": to_bytes(new.shared)}
        number = connection.scalar(updates.insert().returning(updates.c.id), row)

    def store(table: sa.Table, marks: dict[int, Mark], **more: Any) -> None:
        people = list(marks)
        for first in range(0, len(people), _CHUNK):
            rows = [
                {"update": number, "participant": who, **marks[who]._asdict()}
                | {key: value(who) for key, value in more.items()}
                for who in people[first : first + _CHUNK]
            ]
            with writing() as connection:
                connection.execute(table.insert(), rows)

    store(schema.marks, night.marks, learns=night.learners.__contains__)
    store(schema.states, new.marks, state=lambda who: to_bytes(new.people[who]))
    with writing() as connection:
        unchanged = schema.trial.update().where(
            schema.trial.c.current == whole.current, schema.trial.c.erasures == whole.erasures
        )
        if not connection.execute(
            unchanged, {"current": number, "version": whole.version + 1}
        ).rowcount:
            connection.execute(updates.delete().filter_by(id=number))
            return False
        connection.execute(updates.update().filter_by(id=number), {"version": whole.version + 1})
    _tidy(trial, number, whole.current if not rebuilt else number)
    return True


def _tidy(trial: Trial, newest: int, oldest_kept: int) -> None:
    """A request may be reading the states before the newest. Those of erased people must go."""
    updates, states = schema.updates, schema.states
    with trial.database.writing() as connection:
        connection.execute(
            updates.delete().where(updates.c.id < newest, updates.c.version.is_(None))
        )
        older = sa.and_(updates.c.id < oldest_kept, updates.c.shared.is_not(None))
        connection.execute(updates.update().where(older), {"shared": None})
        connection.execute(states.delete().where(states.c["update"] < oldest_kept))
