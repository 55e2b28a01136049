"""The variants of a fitted twin: those that the data cannot tell apart, and the user's."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jitwin.core.errors import place
from jitwin.twins.base import BASE, Variant, VariantKeys, require_new_name
from jitwin.twins.fitted.blueprint import Blueprint
from jitwin.twins.fitted.edits import variable_of
from jitwin.twins.fitted.engagement import DROPOUT
from jitwin.twins.fitted.fitted import DECISIVE, Fitted
from jitwin.twins.fitted.settings import FittedVariant, TwinSettings, VariantSettings
from jitwin.twins.fitted.terms import DAY

NOISE = "effect_is_noise"
_LONGER = 1.25
_SIGNIFICANT = 0.05
_CONFIRMED = 0.001
"""The p-value under which the randomization itself confirms an effect on later decisions."""


class Draft(NamedTuple):
    """A variant before any calibration."""

    name: str
    blueprint: Blueprint
    decides: bool
    participants: int | None = None

    def built(self) -> Variant:
        with place("twin" if self.name == BASE else f"variants.{self.name}"):
            twin, description = self.blueprint.twin(), self.blueprint.describe()
        return Variant(self.name, twin, self.decides, description, self.participants)


def drafts(
    fitted: Fitted,
    settings: TwinSettings,
    users: Mapping[str, VariantKeys],
    goal: Sequence[str],
    days: int = 0,
) -> list[Draft]:
    """`goal` holds the names that the goal reads, and `days` is the coming trial's length."""
    base = Blueprint(fitted, settings.assume, VariantSettings().merged(settings))
    found = [Draft(BASE, base, True)]
    found[0].built()
    has_effect = fitted.best.treatment_chance > 0
    found += _of_fitted_effect(base, goal) if has_effect else _of_assumed_effect(base)
    if DROPOUT in fitted.best.parts and base.settings.after_dropout == "untreated":
        found.append(Draft("leavers_do_worse", base.having(after_dropout=-0.5), False))
    has_trend = any(DAY in part.terms for part in fitted.best.parts.values())
    is_longer = days > _LONGER * (fitted.best.calendar.last_day + 1)
    if has_trend and is_longer and not base.settings.trend_reach:
        found.append(Draft("trends_go_on", base.having(trend_reach=0.5), False))
    for name, changes in users.items():
        require_new_name(name, {draft.name: draft for draft in found})
        assert isinstance(changes, FittedVariant)
        own = base._replace(settings=base.settings.merged(changes))
        found.append(Draft(name, own, False, changes.participants))
    return found


def _carry_over(base: Blueprint, is_settled: bool) -> Draft:
    """A study's own graph settles how an effect carries over, as the randomization may."""
    carries = base.settings.carry_over
    is_settled = carries and (is_settled or base.fitted.has_graph)
    name = "no_carry_over" if carries else "carry_over"
    return Draft(name, base.having(carry_over=not carries), not is_settled)


def _of_fitted_effect(base: Blueprint, goal: Sequence[str]) -> list[Draft]:
    fitted, found = base.fitted, []
    findings = [own for name, own in fitted.findings.items() if name in goal]
    findings = findings or list(fitted.findings.values())
    other = fitted.by_day if base.twin().follows_dose else fitted.by_dose
    if other and (other is fitted.best or abs(fitted.dose_evidence) <= DECISIVE):
        follows = "dose" if other.follows_dose else "day"
        found.append(Draft(f"effect_follows_{follows}", base.having(effect_follows=follows), True))
    found.append(_carry_over(base, all(own.delay_p < _CONFIRMED for own in findings)))
    # Draws from the twin's uncertainty all have some effect that a learner can exploit. Without
    # this variant, that would crown a learner in data that hold nothing but noise.
    reached = list(fitted.findings.values()) if fitted.has_graph else findings
    effect_p = len(reached) * min(own.effect_p for own in reached)
    if effect_p > _SIGNIFICANT and base.settings.effect_scale != 0:
        found.append(Draft(NOISE, base.having(effect_scale=0.0), True))
    return found


def _of_assumed_effect(base: Blueprint) -> list[Draft]:
    if not base.standardized_effect:
        return []
    settings, found = base.settings, [_carry_over(base, False)]
    if variable_of(base.fitted.best, base.outcome).gate:
        others = [p for p in ("gate", "amount") if p != (settings.effect_part or base.assumed.part)]
        found += [Draft(f"effect_on_{p}", base.having(effect_part=p), True) for p in others]
    # Otherwise treating always would win by construction.
    if not (settings.burden or settings.habituation or settings.dropout_per_treatment):
        found.append(Draft("burden", base.having(burden=1.0), True))
    return found
