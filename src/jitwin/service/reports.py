"""What follows a decision: outcomes, corrections and reviews. Nothing is overwritten."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from jitwin.core.errors import JitwinError, place
from jitwin.core.expressions import Expression
from jitwin.data.table import require_finite
from jitwin.policies.base import action_index
from jitwin.service import schema
from jitwin.service.database import from_json, to_json
from jitwin.service.decisions import answer, context_of, find, inputs_of, still_allowed, time_of
from jitwin.service.messages import Answer, Receipt, Report, Review, Waiting
from jitwin.service.trial import Refusal, Row, Trial, change, now, today

Facts = dict[str, Any]
"""Any of `given`, `derived`, `outcomes`, `context_after`, `status`, `delivered` and `left`."""

_reports, _decisions = schema.reports, schema.decisions
_FACTS = sa.select(_reports.c.number, _reports.c.facts).filter_by(
    participant=sa.bindparam("who"), decision=sa.bindparam("decision")
)
_SUMMARY = _decisions.update().filter_by(participant=sa.bindparam("who"), time=sa.bindparam("when"))
_INSERT = _reports.insert()
_TWO_DAYS = 2 * 86_400


def report(trial: Trial, identifier: str, day: int, slot: int, new: Report, by: str) -> Receipt:
    """Values join those that came before. Only a correction may change one."""
    with trial.changing(identifier) as (connection, person):
        decision = find(connection, person, time_of(trial.bundle, day, slot))
        old = facts_of(connection, person.number, decision.number)
        if old.get("derived", new.derived) != new.derived and old["given"]:
            raise Refusal(409, "derived must be as in this decision's earlier report.")
        facts = old | {"derived": new.derived}
        facts["given"] = _merged(old.get("given", {}), new.outcomes, new.corrects)
        if new.context_after is not None:
            with place("context_after"):
                after = context_of(trial, person, new.context_after, decision.time, new.derived)
            facts["context_after"] = _merged(old.get("context_after", {}), after, new.corrects)
        facts = _settled(trial, connection, person, decision, old, facts, by)
    return Receipt(outcomes=facts["outcomes"])


def review(trial: Trial, identifier: str, day: int, slot: int, verdict: Review, by: str) -> Answer:
    """A change must be to something that the guards allowed, and that the limits still do."""
    bundle = trial.bundle
    if (verdict.verdict == "change") != (verdict.action is not None):
        raise JitwinError("a change needs an action, and nothing else takes one.")
    with trial.changing(identifier) as (connection, person):
        decision = find(connection, person, time_of(bundle, day, slot))
        status = {"approve": "approved", "change": "changed", "reject": "rejected"}[verdict.verdict]
        action = (
            decision.action
            if verdict.action is None
            else action_index(verdict.action, bundle.layout)
        )
        changes = {"status": status, "delivered": None if status == "rejected" else action}
        if (decision.status, decision.delivered) != tuple(changes.values()):
            now_is = answer(bundle, person, decision._mapping).status
            takes_back = status == "rejected" and now_is in ("approved", "changed")
            if now_is != "pending" and not (takes_back and day >= today(person)):
                raise Refusal(
                    409, f"this decision is not waiting for review. Its status is {now_is}."
                )
            if status != "rejected" and action not in still_allowed(bundle, person, decision):
                raise Refusal(
                    409, "that is outside the safety rules, the person's limits or a pause."
                )
            old = facts_of(connection, person.number, decision.number)
            _settled(trial, connection, person, decision, old, old | changes, by)
    return answer(bundle, person, {**decision._mapping, **changes})


def waiting(trial: Trial) -> list[Waiting]:
    people, found = schema.participants, []
    names = ("identifier", "time_zone", "start", "limits", "paused", "withdrawn")
    with trial.database.reading() as connection:
        since = now(connection.execute(sa.select(schema.trial)).one()) - _TWO_DAYS
        query = (
            sa.select(_decisions, *people.c[names], *schema.trial.c["clock", "all_paused"])
            .select_from(_decisions.join(people).join(schema.trial, sa.true()))
            .where(sa.text("status = 'pending'"), _decisions.c.at > since)
            .order_by(_decisions.c.at, _decisions.c.participant)
        )
        for row in connection.execute(query):
            day, slot = divmod(row.time, trial.bundle.layout.slots)
            if day >= today(row):
                known = {"identifier": row.identifier, "reason": row.reason, "proposed": row.action}
                allowed, limits = still_allowed(trial.bundle, row, row), from_json(row.limits)
                found.append(Waiting(day=day, slot=slot, allowed=allowed, limits=limits, **known))
    return found


def facts_of(connection: sa.Connection, participant: int, decision: int) -> Facts:
    found = connection.execute(_FACTS, {"who": participant, "decision": decision}).all()
    return from_json(max(found, key=lambda row: row.number).facts) if found else {}


def add(connection: sa.Connection, person: Row, decision: int, facts: Facts, by: str) -> None:
    row = {"participant": person.number, "number": person.reported, "decision": decision}
    connection.execute(_INSERT, row | {"at": now(person), "by": by, "facts": to_json(facts)})
    change(connection, person, reported=person.reported + 1)


def _merged(old: dict[str, Any], new: dict[str, Any], corrects: bool) -> dict[str, Any]:
    if corrects:
        return old | new
    stated = {name: value for name, value in old.items() if value is not None}
    for name in stated.keys() & new.keys():
        if new[name] not in (None, stated[name]):
            raise Refusal(
                409, f"'{name}' was reported with another value. To replace it, set corrects."
            )
    return old | new | stated


def _settled(
    trial: Trial,
    connection: sa.Connection,
    person: Row,
    decision: Row,
    old: Facts,
    facts: Facts,
    by: str,
) -> Facts:
    """Stored with the outcomes that follow from them, unless nothing is new."""
    bundle, inputs = trial.bundle, inputs_of(decision.inputs)
    summary = {key: facts.get(key, getattr(decision, key)) for key in ("status", "delivered")}
    if "given" in facts:
        context = dict.fromkeys(bundle.layout.context, np.nan) | dict(inputs.context)
        action = summary["delivered"] or 0
        with place("outcomes"):
            outcomes = bundle.intake.outcomes(facts["given"], context, action, facts["derived"])
            for name, value in outcomes.items():
                if np.shape(value) != (size := bundle.outcome_sizes[name]):
                    raise JitwinError(
                        f"'{name}' should be {f'{size[0]} numbers' if size else 'a number'}."
                    )
        values = (
            dict.fromkeys(bundle.layout.outcomes, np.nan) | context | outcomes | inputs._asdict()
        )
        values |= {"action": action, "time": decision.time}
        for formula in (bundle.goal, getattr(bundle.decider.policy, "reward", None)):
            if isinstance(formula, Expression):
                given = {name: np.atleast_1d(values[name]) for name in formula.names}
                require_finite(formula, np.atleast_1d(formula(given)), given, lambda _: "outcomes")
        goal = float(bundle.goal(values))
        facts, summary["goal"] = facts | {"outcomes": outcomes}, None if np.isnan(goal) else goal
    if facts != old:
        add(connection, person, decision.number, facts, by)
        connection.execute(_SUMMARY, {"who": person.number, "when": decision.time, **summary})
    return facts
