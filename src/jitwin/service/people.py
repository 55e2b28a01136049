"""Enrolment, limits, pauses, withdrawal and erasure."""

import datetime

import sqlalchemy as sa

from jitwin.core.errors import JitwinError, place
from jitwin.models.glucose.screen import Limits as MealLimits
from jitwin.policies.base import action_index
from jitwin.service import messages, reports, schema
from jitwin.service.database import from_json, to_json
from jitwin.service.messages import Enrolment, Limits, Participant, Pause
from jitwin.service.trial import Refusal, Trial, change, local_date, now, record, today

_LATEST_START = 366


def enrol(trial: Trial, identifier: str, enrolment: Enrolment, by: str) -> Participant:
    with place("baseline"):
        usual = trial.bundle.intake.first_limits(enrolment.baseline)
    limits = Limits.model_validate(usual | enrolment.limits.model_dump(exclude_none=True))
    table, request = schema.participants, enrolment.model_dump(mode="json")
    with trial.database.writing() as connection:
        whole = connection.execute(sa.select(schema.trial).with_for_update()).one()
        earlier = connection.scalar(
            sa.select(table.c.enrolment).where(table.c.identifier == identifier)
        )
        if earlier and from_json(earlier) != request:
            raise Refusal(409, "someone is enrolled under that identifier, with other details.")
        if not earlier:
            date = local_date(now(whole), enrolment.time_zone)
            start = enrolment.start.toordinal() if enrolment.start else date
            if not 0 <= start - date <= _LATEST_START:
                raise JitwinError("start must lie from the participant's today to a year ahead.")
            row = {"number": whole.enrolled, "identifier": identifier, "start": start}
            row |= {"enrolment": to_json(request), "time_zone": enrolment.time_zone}
            row |= {"baseline": to_json(enrolment.baseline), "limits": _stored(trial, limits)}
            row |= {"paused": False, "withdrawn": False, "decided": 0, "reported": 0}
            connection.execute(table.insert(), row | {"last_time": -1})
            counts = {"enrolled": whole.enrolled + 1, "first_date": whole.first_date or date}
            connection.execute(schema.trial.update(), counts)
            record(connection, whole, by, "enrolled", whole.enrolled)
    return describe(trial, identifier)


def describe(trial: Trial, identifier: str) -> Participant:
    with trial.looking_at(identifier) as (_, person):
        return Participant(
            identifier=identifier,
            time_zone=person.time_zone,
            start=datetime.date.fromordinal(person.start),
            day=today(person),
            limits=from_json(person.limits),
            paused=person.paused or person.all_paused,
            withdrawn=person.withdrawn,
            decisions=person.decided,
        )


def set_limits(trial: Trial, identifier: str, limits: Limits, by: str) -> None:
    """In place of the earlier ones."""
    if unset := [name for name in trial.bundle.intake.limit_names if getattr(limits, name) is None]:
        raise JitwinError(f"these limits need {' and '.join(unset)}.")
    with trial.changing(identifier) as (connection, person):
        change(connection, person, limits=(stored := _stored(trial, limits)))
        record(connection, person, by, f"set limits {stored}", person.number)


def set_baseline(trial: Trial, identifier: str, new: messages.Baseline, by: str) -> None:
    """One that would get no limits by default, as with insulin, waits for a clinician's anew."""
    intake = trial.bundle.intake
    with place("baseline"):
        usual = intake.first_limits(new.baseline)
    with trial.changing(identifier) as (connection, person):
        lost = intake.first_limits(from_json(person.baseline)).keys() - usual.keys()
        limits = {name: own for name, own in from_json(person.limits).items() if name not in lost}
        change(connection, person, baseline=to_json(new.baseline), limits=to_json(limits))
        record(connection, person, by, "changed the baseline", person.number)


def move(trial: Trial, identifier: str, move: messages.Move, by: str) -> None:
    with trial.changing(identifier) as (connection, person):
        change(connection, person, time_zone=move.time_zone)
        record(connection, person, by, f"moved to {move.time_zone}", person.number)


def pause(trial: Trial, identifier: str | None, switch: Pause, by: str) -> None:
    """For one person, or for all."""
    what = ("paused" if switch.paused else "resumed") + f": {switch.why}" * bool(switch.why)
    if identifier is None:
        with trial.database.writing() as connection:
            changed = schema.trial.update().returning(schema.trial.c.clock)
            record(
                connection,
                connection.execute(changed, {"all_paused": switch.paused}).one(),
                by,
                what,
            )
        return
    with trial.changing(identifier) as (connection, person):
        change(connection, person, paused=switch.paused)
        record(connection, person, by, what, person.number)


def withdraw(trial: Trial, identifier: str, by: str) -> None:
    """They get no more decisions. Their data stay, and their outcomes may still come."""
    with trial.changing(identifier) as (connection, person):
        if not person.withdrawn:
            change(connection, person, withdrawn=True)
            record(connection, person, by, "withdrew", person.number)
            if (last := person.decided) and trial.bundle.layout.leaving_ends_rewards:
                facts = reports.facts_of(connection, person.number, last - 1)
                reports.add(connection, person, last - 1, facts | {"left": True}, by)


def erase(trial: Trial, identifier: str, by: str) -> None:
    """The next update, which is due at once, rebuilds the policy's state without them."""
    marks, updates = schema.marks, schema.updates
    with trial.changing(identifier) as (connection, person):
        connection.execute(schema.trial.update().values(erasures=schema.trial.c.erasures + 1))
        first = sa.select(sa.func.min(marks.c["update"])).where(
            marks.c.participant == person.number
        )
        later = updates.update().where(updates.c.id >= first.scalar_subquery())
        connection.execute(later, {"rests_on_erased": trial.bundle.decider.policy.pools})
        connection.execute(schema.participants.delete().filter_by(number=person.number))
        record(connection, person, by, "erased someone")
    trial.database.scrub()


def _stored(trial: Trial, limits: Limits) -> str:
    layout, usable = trial.bundle.layout, trial.bundle.intake.limit_names
    with place("limits"):
        forbidden = sorted({action_index(action, layout) for action in limits.forbidden})
        if 0 in forbidden and layout.has_untreated:
            raise JitwinError("no treatment cannot be forbidden.")
        for name in MealLimits._fields:
            if getattr(limits, name) is not None and name not in usable:
                raise JitwinError(f"{name} is for glucose advice only.")
    return to_json(limits.model_dump(exclude_none=True) | {"forbidden": forbidden})
