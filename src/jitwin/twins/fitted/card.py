"""Says in words what a fitted twin is and what it assumes."""

from typing import Any

from jitwin.twins.base import Variant
from jitwin.twins.fitted.blueprint import Blueprint
from jitwin.twins.fitted.edges import describe_graph
from jitwin.twins.fitted.engagement import DROPOUT, missing
from jitwin.twins.fitted.graph import Graph
from jitwin.twins.fitted.terms import LOAD, LOAD_AFTER, TIME
from jitwin.twins.fitted.twin import FittedTwin


def describe_twin(base: Blueprint, variants: list[Variant], graph: Graph) -> dict[str, Any]:
    fitted, twin = base.fitted, base.twin()
    roles = {"context": twin.context, "availability": [twin.availability], "outcome": twin.outcomes}
    return {
        "variables": [
            {"name": variable.name, "role": role, "family": variable.describe()}
            for role, variables in roles.items()
            for variable in variables
        ],
        "variants": [variant.summary() for variant in variants],
        "dose_evidence": fitted.dose_evidence,
        "findings": {name: vars(finding) for name, finding in fitted.findings.items()},
        "data_fingerprint": fitted.data_fingerprint,
        "graph": describe_graph(twin, fitted.best, graph),
        "assumptions": _assumptions(base, twin),
    }


def _assumptions(base: Blueprint, twin: FittedTwin) -> list[str]:
    calendar, cast, unseen = twin.calendar, twin.cast, list(base.assumed.variables)
    people = (
        "Each simulated person is modelled on one of them, or on their stratum."
        if cast and cast.means
        else "Each simulated person is new, drawn from the fitted differences between people."
    )
    replayed = [name for name, path in (cast.paths if cast else {}).items() if path.shape[1] > 1]
    sentences = {
        f"The day's {calendar.slots} slots are cut into {calendar.parts} parts. Slots in one part "
        "share their level and their effect, so a rule gains nothing by telling them apart.": (
            calendar.parts < calendar.slots
        ),
        f"The coming trial's participants resemble the {base.fitted.participants:,} in the data. "
        + people: True,
        f"Replayed from the data, whatever the policy: {', '.join(replayed)}.": replayed,
        f"Never measured, and assumed as the study describes: {', '.join(unseen)}.": unseen,
        f"Never measured, and inferred from its children: {', '.join(base.fitted.best.hidden)}. It "
        "has a mean of 0 and an SD of 1 in the data.": base.fitted.best.hidden,
        _effect(base, twin): True,
        f"Trends stop at day {calendar.last_day:.0f}, the data's last.": not calendar.trend_reach,
        "An effect that follows the dose stops changing at twice the dose of the data's trial.": (
            base.fitted.by_dose
        ),
        _engagement(base, twin): True,
        "Context is measured before each decision, and outcomes after it.": True,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _effect(base: Blueprint, twin: FittedTwin) -> str:
    if twin.treatment_chance == 0:
        return (
            "The data hold no treatment, so everything about its effect is assumed. Between people "
            f"it varies by {base.assumed.effect_sd:.0%} of its mean."
        )
    moderators = ["time"] * (TIME in twin.moderators) + ["recent treatments"] * (
        LOAD in twin.moderators
    )
    moderators += ["the slot"] * any(name in twin.moderators for name in twin.calendar.slot_names)
    moderators += [variable.name for variable in twin.context if variable.name in twin.moderators]
    return (
        "The effect differs between people"
        + (f", and changes with: {', '.join(moderators)}." if moderators else ".")
        + f" The data's trial treated {twin.treatment_chance:.0%} of available decisions, so it "
        "says little of burden or habituation at other rates."
    )


def _engagement(base: Blueprint, twin: FittedTwin) -> str:
    parts, after = twin.engagement.parts, base.settings.after_dropout
    leaving = "The data show too little dropout to fit; dropout recorded as zeros is inactivity."
    if DROPOUT in parts:
        dose = ", and with recent treatments" * (LOAD_AFTER in parts[DROPOUT].terms)
        leaving = (
            f"People leave as in the data, at a rate that changes with the day and recent "
            f"outcomes{dose}. They then get no treatment, and the goal still counts them"
            + (", as if nothing else had changed." if after == "untreated" else ".")
        )
    gaps = [outcome.name for outcome in twin.outcomes if missing(outcome.name) in parts]
    unseen = f" As in the data, learners at times miss {', '.join(gaps)}, whatever its value."
    return leaving + unseen * bool(gaps)
