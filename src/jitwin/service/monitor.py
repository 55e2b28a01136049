"""How the trial is going. Unless the study allows it, nothing here shows an effect."""

import dataclasses
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from jitwin.analysis.design import AnalysisSettings
from jitwin.analysis.effects import analyze
from jitwin.core.errors import JitwinError
from jitwin.core.expressions import Expression
from jitwin.data.table import TrialTable
from jitwin.service import schema
from jitwin.service.table import log_frame
from jitwin.service.trial import Trial, now
from jitwin.service.updates import is_stalled

_REACH = 1.645
_FALLBACKS = ("missing_context", "policy_failed")
_EVENTS = 20


class Band(BaseModel):
    real: float | None
    low: float | None = Field(description="The twin's 90% band, for as many people as there are.")
    high: float | None


class Day(BaseModel):
    day: int = Field(description="Each participant's own.")
    participants: int
    decisions: int
    available: int
    fallbacks: int
    missing: int = Field(description="Decisions without a goal, by now.")
    least_chance: float | None
    mean_chance: float | None
    most_chance: float | None
    goal: Band
    treated: Band = Field(description="The share of decisions.")


class Event(BaseModel):
    at: float
    by: str
    what: str
    identifier: str | None


class Overview(BaseModel):
    enrolled: int
    withdrawn: int
    paused: list[str]
    all_paused: bool
    version: int
    hours_since_update: float
    updates_stalled: bool
    reasons: dict[str, int]
    days: list[Day]
    switches: list[Event] = Field(description="The latest pauses and erasures.")
    effect: dict[str, Any] | None


def overview(trial: Trial) -> Overview:
    people, decisions, events = schema.participants.c, schema.decisions.c, schema.events.c
    with trial.database.reading() as connection:
        whole = connection.execute(sa.select(schema.trial)).one()
        everyone = connection.execute(sa.select(*people["identifier", "paused", "withdrawn"])).all()
        updated = connection.scalar(sa.select(schema.updates.c.at).filter_by(id=whole.current))
        reasons = sa.select(decisions.reason, sa.func.count()).group_by(decisions.reason)
        switches = (
            sa.select(*events["at", "by", "what"], people.identifier)
            .outerjoin_from(schema.events, schema.participants)
            .where(
                sa.or_(*(events.what.startswith(own) for own in ("paused", "resumed", "erased")))
            )
            .order_by(events.id.desc())
            .limit(_EVENTS)
        )
        found = Overview(
            enrolled=len(everyone),
            withdrawn=sum(person.withdrawn for person in everyone),
            paused=[person.identifier for person in everyone if person.paused],
            all_paused=whole.all_paused,
            version=whole.version,
            hours_since_update=max(now(whole) - updated, 0) / 3600,
            updates_stalled=is_stalled(trial, connection, whole),
            reasons=dict(connection.execute(reasons).all()),
            days=_days(trial, connection),
            switches=[Event(**row) for row in connection.execute(switches).mappings()],
            effect=None,
        )
    return found.model_copy(update={"effect": _effect(trial)} if trial.bundle.show_effects else {})


def _days(trial: Trial, connection: sa.Connection) -> list[Day]:
    decisions, layout, band = schema.decisions.c, trial.bundle.layout, trial.bundle.band

    def count(condition: Any) -> Any:
        return sa.func.count(sa.case((condition, 1)))

    day = (decisions.time // sa.literal_column(str(layout.slots), sa.Integer)).label("day")
    chance = sa.case((decisions.eligible, decisions.chance))
    query = sa.select(
        day,
        sa.func.count(decisions.participant.distinct()).label("participants"),
        sa.func.count().label("decisions"),
        count(decisions.eligible).label("available"),
        count(decisions.reason.in_(_FALLBACKS)).label("fallbacks"),
        count(decisions.goal.is_(None)).label("missing"),
        *(
            getattr(sa.func, f)(chance).label(f"{name}_chance")
            for name, f in [("least", "min"), ("mean", "avg"), ("most", "max")]
        ),
        sa.func.avg(decisions.goal).label("goal"),
        count(decisions.delivered >= int(layout.has_untreated)).label("treated"),
    )

    def against_twin(real: float | None, kind: int, day: int, people: float) -> Band:
        mean, trials, between = (band[part][kind, day] for part in ("mean", "trials", "people"))
        reach = _REACH * np.sqrt(trials + between / max(people, 1))
        low, high = (mean - reach, mean + reach) if np.isfinite(reach) else (None, None)
        return Band(real=real, low=low, high=high)

    days = []
    for row in connection.execute(query.group_by(day).order_by(day)):
        reporting = row.participants * (1 - row.missing / row.decisions)
        goal = against_twin(row.goal, 0, row.day, reporting)
        treated = against_twin(row.treated / row.decisions, 1, row.day, row.participants)
        days.append(Day(**{**row._mapping, "goal": goal, "treated": treated}))
    return days


def _effect(trial: Trial) -> dict[str, Any]:
    """Of any treatment on the goal, as drawn."""
    frame, bundle = log_frame(trial), trial.bundle
    columns = {own.name: own.cast(float).to_numpy() for own in frame if own.dtype.is_numeric()}
    columns |= {
        "participant": frame["participant"].to_numpy(),
        "probability": 1 - columns["probability_0"],
    }
    settings = AnalysisSettings(
        outcome=bundle.goal, arms="any", keep=Expression("0 < probability < 1")
    )
    try:
        if not bundle.layout.has_untreated:
            raise JitwinError("every action is a treatment.")
        return dataclasses.asdict(analyze(TrialTable(bundle.layout, columns), settings).effects[0])
    except JitwinError as error:
        return {"problem": str(error)}
