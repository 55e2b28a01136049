"""A fit together with settings. It builds one variant's twin, and says what that assumes."""

from typing import Any, NamedTuple, Self

import numpy as np

from jitwin.core.errors import JitwinError, place
from jitwin.twins.fitted import edits
from jitwin.twins.fitted.departures import Departures
from jitwin.twins.fitted.engagement import DROPOUT, Engagement
from jitwin.twins.fitted.fitted import Fitted
from jitwin.twins.fitted.settings import Assumed, VariantSettings
from jitwin.twins.fitted.terms import ACTION, INTERCEPT, TIME
from jitwin.twins.fitted.twin import FittedTwin

_WORDS = {
    "effect_spread": "Effects differ between people {:g} times as much.",
    "harmed": "The effect is reversed for {:.0%} of people.",
    "habituation": "Constant treatment takes away {:.0%} of the effect.",
    "burden": "Constant treatment also costs {:g} times the effect.",
    "shift": "Levels are shifted: {}.",
    "person_scale": "People differ {:.3g} times as much.",
    "noise_scale": "Residuals are {:.3g} times as large.",
    "add_edges": "Added edges: {}.",
    "remove_edges": "Removed edges: {}.",
    "season": "A yearly cycle moves the outcomes by up to {:g}.",
    "trend_reach": "Trends go on after the data's last day, by up to {:.0%} of their change.",
    "dropout_scale": "The odds of leaving are {:.3g} times the fitted ones.",
    "dropout_per_treatment": "Each treatment has a chance of {:.3g} of making the person leave.",
    "after_dropout": "Outcomes after leaving: {}.",
    "missing_scale": "The odds of a missing outcome are {:.3g} times the fitted ones.",
    "measurement_error": "Policies read values with errors, in SDs: {}.",
    "source_error": "The twin is refitted to data with further errors, in SDs: {}.",
}


class Blueprint(NamedTuple):
    fitted: Fitted
    assumed: Assumed
    settings: VariantSettings
    size: float = 0.0
    """Calibrated for a standardized effect: all of an assumed one, or a fitted one's shift."""
    shares: Any = None
    """Of the cast, where it is reweighted."""

    @property
    def outcome(self) -> str:
        """The one that a standardized effect is about."""
        return self.assumed.outcome or self.fitted.first_outcome

    @property
    def standardized_effect(self) -> float | None:
        own = self.settings.standardized_effect
        return self.assumed.standardized_effect if own is None else own

    def having(self, **changes: Any) -> Self:
        return self._replace(settings=self.settings.merged(VariantSettings.model_validate(changes)))

    def twin(self) -> FittedTwin:
        settings, twin = self.settings, self._with_assumptions()
        with place("add_edges"):
            for edge, size in settings.add_edges.items():
                twin = edits.with_edge(twin, edge, size)
        with place("remove_edges"):
            for edge in settings.remove_edges:
                twin = edits.without_edge(twin, edge)
        with place("shift"):
            for name, size in settings.shift.items():
                twin = edits.shifted(twin, name, size)
        with place("measurement_error"):
            for name in settings.measurement_error:
                edits.variable_of(twin, name, (*twin.context, *twin.outcomes))
        direct = any(ACTION in p.varying for v in twin.outcomes for p in v.parts.values())
        if not direct and (settings.burden or settings.effect_spread != 1):
            raise JitwinError("burden and effect_spread need an outcome with the parent `action`.")
        for name, part in twin.parts.items():
            of_effect = np.where(np.array(part.varying, str) == ACTION, settings.effect_spread, 1)
            twin = edits.people_scaled(twin, name, settings.person_scale * of_effect)
        noisy = {name for outcome in twin.outcomes for name in outcome.parts}
        twin = twin.changed(lambda n, p: p.scaled(spread=settings.noise_scale) if n in noisy else p)
        if twin.cast and self.shares is not None:
            twin = twin.replace(cast=twin.cast.replace(shares=self.shares))
        after = settings.after_dropout
        return twin.replace(
            calendar=twin.calendar.replace(trend_reach=settings.trend_reach),
            engagement=self._engagement(twin),
            effect_scale=settings.effect_scale,
            carry_over=settings.carry_over,
            departures=Departures(
                **settings.model_dump(
                    include={"habituation", "burden", "harmed", "season", "season_peak"}
                ),
                dropout_per_treatment=settings.dropout_per_treatment,
                after_shift=0.0 if isinstance(after, str) else after,
                after_lowest=after == "lowest",
                errors=dict(settings.measurement_error),
            ),
        )

    def describe(self) -> str:
        settings, twin, default = self.settings, self._model, VariantSettings()
        changed = {key: value for key, value in settings if value != getattr(default, key)}
        others = [words.format(_listed(changed[k])) for k, words in _WORDS.items() if k in changed]
        if settings.effect_scale == 0 or (
            twin.treatment_chance == 0 and not self.standardized_effect
        ):
            return " ".join(["Treatment has no effect.", *others])
        size = "The fitted effect"
        if self.standardized_effect is not None:
            size = f"An effect of {self.standardized_effect:g} SDs on {self.outcome}"
        size += f" times {settings.effect_scale:g}" * (settings.effect_scale != 1)
        if twin.treatment_chance == 0 and edits.variable_of(twin, self.outcome).gate:
            parts = {"gate": "whether it is zero", "amount": "its size", "both": "both its parts"}
            size += f", assumed to act on {parts[settings.effect_part or self.assumed.part]},"
        change = "the treatments received so far" if twin.follows_dose else "the day"
        course = f"changes with {change}" if TIME in twin.moderators else "is steady in time"
        reach = (
            "carries over to later decisions" if settings.carry_over else "ends with each decision"
        )
        course = "follows the graph" if self.fitted.has_graph else course
        return " ".join([f"{size} {course} and {reach}.", *others])

    @property
    def _model(self) -> FittedTwin:
        if not (follows := self.settings.effect_follows):
            return self.fitted.best
        if self.fitted.by_dose is None:
            raise JitwinError("effect_follows: this twin's effect is steady in time.")
        return self.fitted.by_dose if follows == "dose" else self.fitted.by_day

    def _with_assumptions(self) -> FittedTwin:
        twin, assumed = self._model, self.assumed
        edits.variable_of(twin, self.outcome, twin.outcomes)
        if twin.treatment_chance == 0 and self.standardized_effect is not None:
            part = self.settings.effect_part or assumed.part
            twin = edits.with_effect(twin, self.outcome, part, self.size, assumed.effect_sd)
        elif assumed.standardized_effect is not None or self.settings.effect_part:
            raise JitwinError(
                "the data have a treatment, so its effect is fitted and not assumed. To set its "
                "size, give standardized_effect in [twin] or in a variant."
            )
        elif self.standardized_effect is not None:
            twin = edits.with_stated_effect(twin, self.outcome, self.size)
        for name, variable in reversed(assumed.variables.items()):
            with place(f"assume.variables.{name}"):
                twin = edits.with_variable(twin, name, variable)
        return twin

    def _engagement(self, twin: FittedTwin) -> Engagement:
        settings, parts = self.settings, {}
        for name, part in twin.engagement.parts.items():
            odds = settings.dropout_scale if name == DROPOUT else settings.missing_scale
            parts[name] = part.plus(INTERCEPT, np.log(odds) if odds else -1e3)
        if settings.missing_scale > 1 and not parts.keys() - {DROPOUT}:
            raise JitwinError("missing_scale: the data have too few missing outcomes to fit.")
        may_leave = DROPOUT in parts or settings.dropout_per_treatment is not None
        if not may_leave and (settings.after_dropout != "untreated" or settings.dropout_scale > 1):
            raise JitwinError(
                "the data show too little dropout to fit, so nobody leaves. To assume some, set "
                "dropout_per_treatment."
            )
        return Engagement(parts=parts)


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return ", ".join(f"{key} by {size:.3g}" for key, size in value.items())
    return ", ".join(value) if isinstance(value, tuple) else value
