"""A decision is drawn once, stored, and only then answered."""

import math
from typing import Any

import numpy as np
import sqlalchemy as sa

from jitwin.core import noise
from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError, place
from jitwin.models.glucose.screen import Limits as MealLimits
from jitwin.service import schema
from jitwin.service.algorithm import Drawn, Inputs
from jitwin.service.bundle import Bundle
from jitwin.service.database import from_json, to_json
from jitwin.service.messages import Answer, Ask, Reason
from jitwin.service.packing import from_bytes, to_bytes
from jitwin.service.trial import Refusal, Row, Trial, change, local_date, now, today
from jitwin.twins.glucose.intake import MEDICATED, GlucoseIntake

_EARLY, _LATE = 600, 3600
"""The seconds by which a new decision's time may differ from the service's."""
_decisions, _states = schema.decisions, schema.states
_OWN = _decisions.c.participant == sa.bindparam("who")
_AT_TIME = sa.select(_decisions).where(_OWN, _decisions.c.time == sa.bindparam("time"))
_SINCE = (
    sa.select(_decisions.c.inputs, _decisions.c.action)
    .where(_OWN, _decisions.c.number >= sa.bindparam("first"))
    .order_by(_decisions.c.number)
)
_STATE = sa.select(_states.c.state, _states.c.observed).filter_by(
    update=sa.bindparam("update"), participant=sa.bindparam("who")
)
_INSERT = _decisions.insert()


def decide(trial: Trial, identifier: str, ask: Ask) -> Answer:
    bundle, slots = trial.bundle, trial.bundle.layout.slots
    if (slot := 0 if ask.slot is None and slots == 1 else ask.slot) is None or slot >= slots:
        raise JitwinError(f"slot must be given, from 0 to {slots - 1}.")
    request = {"available": ask.available, "context": ask.context, "derived": ask.derived}
    with trial.changing(identifier) as (connection, person):
        if earlier := _before_a_move(connection, person, ask, slots):
            return _repeated(bundle, person, earlier, request)
        day = local_date(ask.at.timestamp(), person.time_zone) - person.start
        if (time := day * slots + slot) <= person.last_time and day >= 0:
            return _repeated(bundle, person, find(connection, person, time, 409), request)
        _require_timely(bundle, person, ask, day)
        inputs, reason = _inputs(trial, person, ask, day, slot)
        algorithm, shared = trial.algorithm, trial.shared(connection, person.current)
        before = _state(trial, connection, person, shared)
        state, drawn = algorithm.decide(shared, before, person.number, algorithm.vector(inputs))
        if drawn.failed and drawn.eligible and drawn.allowed.any():
            inputs, reason = inputs._replace(fallback=True), "policy_failed"
            state, drawn = algorithm.decide(shared, before, person.number, algorithm.vector(inputs))
        row = _row(bundle, inputs, drawn, reason)
        row |= {"participant": person.number, "number": person.decided, "time": time}
        row |= {"at": ask.at.timestamp(), "request": to_json(request), "version": person.version}
        connection.execute(_INSERT, row)
        counts = {"decided": person.decided + 1, "last_time": time}
        change(connection, person, state=to_bytes(state), state_of=person.current, **counts)
    return answer(bundle, person, row)


def look_up(trial: Trial, identifier: str, day: int, slot: int) -> Answer:
    with trial.looking_at(identifier) as (connection, person):
        decision = find(connection, person, time_of(trial.bundle, day, slot))
    return as_it_stands(trial.bundle, person, decision)


def time_of(bundle: Bundle, day: int, slot: int) -> int:
    return day * bundle.layout.slots + slot if slot < bundle.layout.slots else -1


def find(connection: sa.Connection, person: Row, time: int, status: int = 404) -> Row:
    if (
        found := connection.execute(_AT_TIME, {"who": person.number, "time": time}).first()
    ) is None:
        late = ", and it is too late for one, since a later one was made" * (status == 409)
        raise Refusal(status, f"that day and slot have no decision{late}.")
    return found


def answer(bundle: Bundle, person: Row, decision: Any) -> Answer:
    """Advice that nobody reviewed on its day is never shown."""
    layout, status, action = bundle.layout, decision["status"], decision["delivered"]
    day, slot = divmod(decision["time"], layout.slots)
    return Answer(
        day=day,
        slot=slot,
        status="expired" if status == "pending" and day < today(person) else status,
        action=action,
        name=None if action is None else layout.name_of(action),
        reason=decision["reason"],
        version=decision["version"],
        probabilities=from_json(decision["probabilities"]),
    )


def as_it_stands(bundle: Bundle, person: Row, decision: Row) -> Answer:
    """Today's treatment is withheld once a pause, a withdrawal or new limits rule it out."""
    found = answer(bundle, person, decision._mapping)
    treats = found.action is not None and found.action >= bundle.layout.has_untreated
    if (
        treats
        and found.day >= today(person)
        and found.action not in still_allowed(bundle, person, decision)
    ):
        return found.model_copy(update={"status": "withheld", "action": None, "name": None})
    return found


def still_allowed(bundle: Bundle, person: Row, decision: Row) -> list[int]:
    limits, allowed = from_json(person.limits), from_json(decision.ranking)
    if person.paused or person.all_paused or person.withdrawn or limits.get("daily_budget") == 0:
        return []
    if isinstance(bundle.intake, GlucoseIntake):
        own = MealLimits(*(limits.get(name, np.nan) for name in MealLimits._fields))
        within = own.allow(bundle.intake.programme.menu.advice)
        allowed = [action for action in allowed if within[action]]
    first = int(bundle.layout.has_untreated)  # To give no treatment is to reject.
    return [action for action in allowed if action >= first and action not in limits["forbidden"]]


def inputs_of(stored: str) -> Inputs:
    return Inputs(**from_json(stored))


def context_of(
    trial: Trial, person: Row, given: dict[str, Any], time: int, is_derived: bool
) -> dict[str, float]:
    """What is unknown is left out."""
    intake, limits = trial.bundle.intake, from_json(person.limits)
    if (
        given.get(MEDICATED) not in (None, from_json(person.baseline).get(MEDICATED))
        and intake.limit_names
    ):
        raise JitwinError(f"{MEDICATED} differs from the baseline. Change it there first.")
    luck = int(noise.key(trial.secret, person.number, "intake")[0])
    context = intake.context(from_json(person.baseline) | given, time, luck, is_derived)
    context |= {name: limits.get(name, math.nan) for name in intake.limit_names}
    return {name: value for name, value in context.items() if not math.isnan(value)}


def _before_a_move(connection: sa.Connection, person: Row, ask: Ask, slots: int) -> Row:
    """In another time zone, a repeated request may fall on another day."""
    if from_json(person.enrolment)["time_zone"] == person.time_zone:
        return None
    same = _decisions.c.at == ask.at.timestamp(), _decisions.c.time % slots == (ask.slot or 0)
    return connection.execute(
        sa.select(_decisions).where(_OWN, *same), {"who": person.number}
    ).first()


def _repeated(bundle: Bundle, person: Row, decision: Row, request: dict[str, Any]) -> Answer:
    if from_json(decision.request) != request:
        raise Refusal(409, "that day and slot already have a decision, made for another request.")
    return answer(bundle, person, decision._mapping)


def _require_timely(bundle: Bundle, person: Row, ask: Ask, day: int) -> None:
    if person.withdrawn:
        raise Refusal(409, "this participant has withdrawn.")
    if not -_LATE <= ask.at.timestamp() - now(person) <= _EARLY:
        raise JitwinError(
            f"at may lie {_LATE // 60} minutes before the service's time, and {_EARLY // 60} after "
            "it. Check the clock, and the offset from UTC."
        )
    if not 0 <= day < bundle.days:
        raise Refusal(
            409,
            f"this is the participant's day {day}, and the trial has days 0 to {bundle.days - 1}.",
        )


def _inputs(trial: Trial, person: Row, ask: Ask, day: int, slot: int) -> tuple[Inputs, Reason]:
    bundle, limits = trial.bundle, from_json(person.limits)
    with place("context"):
        context = context_of(trial, person, ask.context, time_of(bundle, day, slot), ask.derived)
    reason: Reason = "policy"
    if person.paused or person.all_paused:
        reason = "paused"
    elif not ask.available:
        reason = "unavailable"
    elif day < (bundle.decider.routine.warm_up_days or 0):
        reason = "warm_up"
    elif not context.keys() >= {*bundle.reads}:
        reason = "missing_context"
    available = reason not in ("paused", "unavailable")
    permitted = [
        available and own not in limits["forbidden"] for own in range(bundle.layout.actions)
    ]
    budget = limits.get("daily_budget", math.nan)
    return Inputs(
        day, slot, available, reason == "missing_context", budget, permitted, context
    ), reason


def _state(trial: Trial, connection: sa.Connection, person: Row, shared: Array) -> Array:
    """After an update, their decisions since it began are observed again on top of it."""
    if person.state_of == person.current:
        return from_bytes(person.state)
    found = connection.execute(_STATE, {"update": person.current, "who": person.number}).first()
    if not found:  # A newcomer, unless a rebuild has just removed the update's states.
        trial.require_current(connection, person.current)
    algorithm, first = trial.algorithm, found.observed if found else 0
    state = from_bytes(found.state) if found else algorithm.enrol(shared)
    if first < person.decided:
        for inputs, action in connection.execute(_SINCE, {"who": person.number, "first": first}):
            state = algorithm.observe(state, algorithm.vector(inputs_of(inputs)), action)
    return state


def _row(bundle: Bundle, inputs: Inputs, drawn: Drawn, reason: Reason) -> dict[str, Any]:
    has_untreated, any_allowed = bundle.layout.has_untreated, bool(drawn.allowed.any())
    status = "delivered" if any_allowed else "nothing"
    if bundle.review and any_allowed and (drawn.action or not has_untreated):
        status = "pending"
    order = np.argsort(-drawn.worth, kind="stable")
    return {
        "inputs": to_json(inputs._asdict()),
        "draw": drawn.uniform,
        "probabilities": to_json(drawn.probabilities.tolist()),
        "action": drawn.action,
        "eligible": drawn.eligible and any_allowed,
        "reason": reason,
        "ranking": to_json(order[drawn.allowed[order]].tolist()),
        "note": to_bytes(drawn.note),
        "status": status,
        "delivered": drawn.action if status == "delivered" else None,
        "chance": float(drawn.probabilities[int(has_untreated) :].sum()),
    }
