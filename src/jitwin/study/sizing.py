"""The step that sizes the coming trial."""

import dataclasses
from functools import partial
from typing import NamedTuple

import numpy as np

from jitwin.analysis.design import AnalysisSettings
from jitwin.analysis.effects import refuse_hindsight
from jitwin.core.arrays import Array
from jitwin.core.contracts import Twin
from jitwin.core.decider import Decider
from jitwin.core.errors import JitwinError, place
from jitwin.core.expressions import Expression, quoted
from jitwin.evaluation.power import DECLARED, NULL, OWN, power
from jitwin.evaluation.tables import simulate_table
from jitwin.policies.fixed import uniform
from jitwin.study import deciders, steps
from jitwin.study.inputs import Study
from jitwin.twins.declared import Declared, Lever

_MAX_ROWS = 5_000_000


class Planned(NamedTuple):
    policies: deciders.Policies
    analysis: AnalysisSettings
    sd: float
    """Of the analysed outcome, in the earlier trial."""
    lever: Lever | None
    by_day: Array


def planned(study: Study) -> Planned:
    """What is quick to work out, so that mistakes show before the long steps."""
    settings, layout, plan = study.settings.power, study.layout, study.plan
    if not layout.has_untreated:
        raise JitwinError("power is for an effect against no treatment, which this twin lacks.")
    with place("power.policies"):
        policies = deciders.listed(study, *settings.policies)
    built = zip(policies.items(), deciders.untrained(study, policies), strict=True)
    if not (policies := dict(named for named, decider in built if decider.policy.deployable)):
        raise JitwinError('power needs a policy that can be deployed, such as use = "random".')
    if (largest := settings.sizes(plan.participants)[-1]) * plan.days * layout.slots > _MAX_ROWS:
        raise JitwinError(
            f"power.participants: a trial of {largest:,} has over {_MAX_ROWS:,} decisions."
        )

    analysis = study.settings.analysis or AnalysisSettings()
    is_outcome = "action" not in study.goal.names and not study.settings.analysis
    outcome = analysis.outcome or (
        study.goal if is_outcome else Expression(quoted(study.first_outcome))
    )
    analysis = analysis.model_copy(update={"outcome": outcome, "policy": None})
    with place("analysis, in a simulated trial"):
        refuse_hindsight(analysis, {"action", *layout.outcomes})
        for expression in (outcome, *analysis.before_decision):
            expression.require([*layout.after_action, "probability"])
        sd = study.briefing.scale_of(outcome)[1]
    if settings.effect is None:
        return Planned(policies, analysis, sd, None, None)
    with place("power.effect"):
        if analysis.lag:
            raise JitwinError("a declared effect is immediate, and analysis.lag looks later.")
        if layout.period_of(outcome) * layout.slots > 1:
            raise JitwinError(
                f'a declared effect needs an outcome of each decision, not "{outcome}".'
            )
        by_day = sd * settings.by_day(plan.days)
        return Planned(
            policies, analysis, sd, Lever.of(outcome, study.earlier_trial, by_day), by_day
        )


def _require_own_spread(study: Study, null: Twin, outcome: Expression, sd: float) -> None:
    coin = Decider(policy=uniform(null.layout.actions))
    job = partial(simulate_table, null, coin, dataclasses.replace(study.plan, participants=100), 0)
    [table] = study.workers.map("Simulating a pilot", [job])
    if (untreated := np.nanstd(table.at_available.evaluate(outcome))) < sd / 2:
        raise JitwinError(
            f'power.effect: untreated, "{outcome}" has an SD of only {untreated:.3g} in this twin, '
            f"against {sd:.3g} in a trial. A declared effect would be far too easy to find."
        )


def sizing(study: Study) -> steps.Part:
    (policies, analysis, sd, lever, by_day), settings = planned(study), study.settings.power
    base = study.variants[0].twin
    null = Declared(inner=base, lever=lever, by_day=lever and np.zeros_like(by_day))
    twins: dict[str, Twin] = {NULL: null, DECLARED: null.replace(by_day=by_day), OWN: base}
    if lever is None:
        del twins[DECLARED]
    else:
        _require_own_spread(study, null, lever.expression, sd)
    names = [where.removeprefix("policies.") for where in policies]
    ready = dict(zip(names, deciders.ready(study, policies), strict=True))
    content = settings.model_dump(exclude={"policies"}) | {
        "participants": settings.sizes(study.plan.participants),
        "planned": study.plan.participants,
        "days": study.plan.days,
        "goal": str(study.goal),
        "analysis": analysis.model_dump(
            mode="json", include={"outcome", "controls", "moderators", "lag"}
        ),
        "outcome_sd": sd,
        "conditions": study.settings.conditions.describe(),
        "is_uncertain": base.is_uncertain,
        "policies": power(twins, ready, study.coming, analysis, settings, study.workers),
    }
    return steps.Part({"power": content}, steps.about_goal(study))
