"""The things that a study describes, each built once, when a step first needs it."""

import dataclasses
import functools
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jitwin.analysis.design import AnalysisSettings
from jitwin.analysis.effects import analyze
from jitwin.core.contracts import Guard, Layout
from jitwin.core.decider import Decider
from jitwin.core.engine import REPLICATES_PER_DRAW, Plan
from jitwin.core.errors import JitwinError, place, suggest
from jitwin.core.expressions import Expression, quoted
from jitwin.core.workers import Workers
from jitwin.data.reading import read_table
from jitwin.data.source import read_source
from jitwin.data.table import TrialTable
from jitwin.evaluation.checker import check_twin
from jitwin.evaluation.evidence import as_in_the_data
from jitwin.evaluation.statistics import Measures
from jitwin.evaluation.tables import simulate_table
from jitwin.evaluation.target import shift_tests
from jitwin.policies.base import Briefing
from jitwin.policies.fixed import uniform
from jitwin.policies.guard import ExpressionGuard, guard_of
from jitwin.study.file import StudyFile
from jitwin.study.variants import Settled, settle
from jitwin.twins.base import BuiltInSettings, Variant, require_new_name, resized
from jitwin.twins.fitted.choice import require_possible
from jitwin.twins.fitted.fitted import Fitted, fit_twin
from jitwin.twins.fitted.fitting import Recipe
from jitwin.twins.fitted.graph import Graph, read_graph
from jitwin.twins.fitted.latent import completed
from jitwin.twins.fitted.settings import TwinSettings
from jitwin.twins.fitted.store import load_twin
from jitwin.twins.own import OwnTwinSettings

_MARGIN = 0.01
"""The default margin, in standard deviations of the goal at one decision."""
_PILOT_PARTICIPANTS = 100
_FEWEST_IN_SPLIT = 4
_MAX_DAILY_DECISIONS = 5_000_000


class Study:
    def __init__(self, file: StudyFile, frame: Any, workers: Workers) -> None:
        self.file, self.settings, self.workers, self._frame = file, file.settings, workers, frame
        if frame is not None and self.settings.data is None:
            raise JitwinError("the study needs a [data] table that names the data frame's columns.")

    def located(self, path: Path) -> Path:
        """A path in the study is relative to the study's file."""
        return self.file.folder / path.expanduser()

    @property
    def built_in(self) -> BuiltInSettings | None:
        return self.settings.twin if isinstance(self.settings.twin, BuiltInSettings) else None

    @property
    def fitting(self) -> TwinSettings:
        assert isinstance(self.settings.twin, TwinSettings), "the twin is built in"
        return self.settings.twin

    @property
    def data_path(self) -> Path | None:
        path = self.settings.data and self.settings.data.path
        return self.located(path) if path else None

    @cached_property
    def table(self) -> TrialTable:
        if (roles := self.settings.data) is None:
            raise JitwinError("this step needs real data, and the study has no [data] table.")
        roles = roles.model_copy(update={"path": self.data_path})
        tables = filter(None, [self.settings.analysis, self.settings.target])
        return read_table(roles, self._frame, [name for table in tables for name in table.names])

    @cached_property
    def split(self) -> tuple[TrialTable, TrialTable | None]:
        """The people that the twin is fitted on, and any that are kept for policies' priors."""
        if not (share := self.fitting.hold_out):
            return self.table, None
        count = self.table.participants
        if min(held := round(share * count), count - held) < _FEWEST_IN_SPLIT:
            raise JitwinError(
                f"twin.hold_out: each side needs {_FEWEST_IN_SPLIT} of the {count} participants."
            )
        places = np.random.default_rng(0).permutation(
            count
        )  # The twin must not change with the seed.
        is_held = places[self.table["participant"]] < held
        return self.table.take(~is_held), self.table.take(is_held)

    @cached_property
    def graph(self) -> Graph:
        return (
            read_graph(self.settings.graph, self.table.layout) if self.settings.graph else Graph()
        )

    @cached_property
    def _completed(self) -> tuple[TrialTable, dict[str, float]]:
        return completed(self.split[0], self.graph)

    @property
    def twin_table(self) -> TrialTable:
        """What the twin is fitted to."""
        return self._completed[0]

    @cached_property
    def shifts(self) -> list[dict[str, Any]]:
        if (target := self.settings.target) is None:
            return []
        with place("target"):
            values: dict[str, Any] = target.means
            if target.path:
                sample = read_source(self.located(target.path), target.columns[0], fewest_columns=1)
                values = {name: sample.numbers(name) for name in target.columns}
            return shift_tests(self.split[0], values)

    @cached_property
    def layout(self) -> Layout:
        if self.built_in:
            with place("twin"):
                twin = self.built_in.build()
                if isinstance(self.built_in, OwnTwinSettings):
                    list(
                        self.workers.map("Checking the twin", [functools.partial(check_twin, twin)])
                    )
            return twin.layout
        if self.fitting.path is None:
            layout = self.graph.arranged(self.table.layout)
        else:
            layout = self.fitted.best.layout
            given = self.table.layout if self.settings.data else layout
            if layout.slots != given.slots or not {*layout.after_action} >= {*given.after_action}:
                raise JitwinError("twin.path: its context, outcomes or slots differ from [data]'s.")
        assumed = self.fitting.assume.variables
        hidden = (*layout.unreportable, *(name for name in assumed if assumed[name].hidden))
        return dataclasses.replace(layout, context=(*assumed, *layout.context), unreportable=hidden)

    @cached_property
    def recipe(self) -> Recipe:
        recipe = self.fitting.recipe(self.graph.arranged(self.table.layout), self.graph)
        for name, family in self.fitting.families.items():
            with place(f"twin.families.{name}"):
                require_possible(self.table[name], family)
        return recipe

    @cached_property
    def fitted(self) -> Fitted:
        if path := self.fitting.path:
            with place("twin.path"):
                return load_twin(self.located(path))
        job = functools.partial(fit_twin, self.twin_table, self.recipe, self._completed[1])
        [fitted] = self.workers.map("Fitting the twin", [job])
        return fitted

    @cached_property
    def settled(self) -> Settled:
        return settle(self)

    @cached_property
    def variants(self) -> list[Variant]:
        users, sizes = self.settings.variants, dict.fromkeys(self.settings.trial.cohort_sizes)
        variants = self.built_in.variants(users) if self.built_in else self.settled.variants
        sweep = [resized(variants[0], size) for size in sizes if size != self.plan.participants]
        for name in users:
            require_new_name(name, {variant.name: variant for variant in sweep})
        return variants + sweep

    @property
    def deciding(self) -> list[Variant]:
        """The variants in which a winner must win."""
        return [variant for variant in self.variants if variant.decides]

    def variant(self, name: str) -> Variant:
        named = {variant.name: variant for variant in self.variants}
        if name not in named:
            raise JitwinError(f"the study has no variant '{name}'. {suggest(name, named)}")
        return named[name]

    @cached_property
    def goal(self) -> Expression:
        layout = self.layout
        goal = self.settings.trial.goal or Expression(quoted(self.first_outcome))
        with place("trial.goal"):
            goal.require(layout.after_action)
            if not set(goal.names) & {*layout.outcomes, *layout.unreportable}:
                raise JitwinError(f'"{goal}" uses none of the outcomes.')
        return goal

    @property
    def measured_goal(self) -> Expression:
        """What real data can be held against: the goal, unless it reads something unmeasured."""
        if set(self.goal.names) <= set(self.table.layout.after_action):
            return self.goal
        return Expression(quoted(self.first_outcome))

    def measures(self, table: TrialTable) -> Measures:
        controls = self.settings.analysis.controls if self.settings.analysis else ()
        return Measures.of(table, self.measured_goal, controls)

    @cached_property
    def plan(self) -> Plan:
        """Without the trial's conditions, which have no bearing on the twin."""
        trial, (participants, days) = self.settings.trial, self._usual_size
        plan = Plan(trial.participants or participants, trial.days or days, self.goal, trial.seed)
        if self.built_in:
            with place("trial.days"):
                self.built_in.require_days(plan.days)
        if (period := self.layout.period_of(self.goal)) and plan.days % period:
            raise JitwinError(
                f"trial.days: the goal is weekly, so give whole weeks, not {plan.days}."
            )
        others = [variant.participants or 0 for variant in self.settings.variants.values()]
        largest = max(plan.participants, *trial.cohort_sizes, *others, 0)
        if largest * self.layout.slots > _MAX_DAILY_DECISIONS:
            raise JitwinError(
                f"{largest:,} participants are too many: a trial "
                f"may have {_MAX_DAILY_DECISIONS:,} decisions a day."
            )
        return plan

    @cached_property
    def coming(self) -> Plan:
        """With them."""
        return dataclasses.replace(self.plan, conditions=self.settings.conditions.build())

    @cached_property
    def margin(self) -> float:
        earlier = self.earlier_trial
        with place("trial.goal"):
            goal = earlier.evaluate(self.goal)
            if len(np.unique(goal[~np.isnan(goal)])) < 2:
                raise JitwinError(f'"{self.goal}" never varies in the data.')
        given = self.settings.trial.margin
        return _MARGIN * float(np.nanstd(goal)) if given is None else given

    @property
    def replicates(self) -> int:
        """In a comparison, which takes whole draws of the twin's parameters."""
        return (
            self.settings.trial.replicates + -self.settings.trial.replicates % REPLICATES_PER_DRAW
        )

    @cached_property
    def named_guards(self) -> dict[str, Guard]:
        """A built-in twin's own guards, and then the study's."""
        own, guards = self.built_in.guards() if self.built_in else {}, {}
        if taken := own.keys() & self.settings.guards.keys():
            raise JitwinError(
                f"guards.{min(taken)}: the twin has a guard of that name. Rename yours."
            )
        layout, written = self.layout, {name: g.allow for name, g in self.settings.guards.items()}
        budgets = self.settings.conditions.budgets(layout)
        for name, guard in {
            **own,
            **{f"conditions.{k}": budgets[k] for k in budgets},
            **written,
        }.items():
            with place(f"guards.{name}"):
                guards[name] = guard if isinstance(guard, Guard) else guard_of(guard, layout)
        return guards

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self.named_guards.values())

    @property
    def twins_own_guards(self) -> tuple[Guard, ...]:
        return self.guards[: len(self.built_in.guards())] if self.built_in else ()

    @cached_property
    def briefing(self) -> Briefing:
        known = self.built_in.briefing() if self.built_in else {}
        if not self.built_in and self.fitting.hold_out:
            known = {"held_out": self.split[1], "held_out_effect": self._held_out_effect}
        return Briefing(self.layout, self.goal, self.earlier_trial, self.plan.days, **known)

    def _held_out_effect(self, reward: Expression) -> tuple[float, float]:
        held = self.split[1]
        assert held is not None
        [effect] = analyze(
            held, AnalysisSettings(outcome=reward, method="wcls", arms="any")
        ).effects
        return effect.estimate, effect.se

    @property
    def first_outcome(self) -> str:
        """As listed, whatever order a graph draws them in."""
        if self.settings.data:
            return self.table.layout.outcomes[0]
        return self.layout.outcomes[0] if self.built_in else self.fitted.first_outcome

    @property
    def _usual_size(self) -> tuple[int, int]:
        """The participants and days of the data's trial, or a built-in twin's."""
        if self.built_in:
            return self.built_in.size
        if self.settings.data:
            return self.table.participants, self.table.days
        return self.fitted.participants, int(self.fitted.best.calendar.last_day) + 1

    @cached_property
    def earlier_trial(self) -> TrialTable:
        """What sets the scale of priors and of the margin: the data, or else a simulated pilot."""
        if self.settings.data and set(self.layout.context) == set(self.table.layout.context):
            return self.split[1] or self.table
        if self.built_in:
            # A guard with a model of its own is slow to compile, and scales hardly depend on it.
            guards = (
                guard for guard in self.twins_own_guards if isinstance(guard, ExpressionGuard)
            )
            twin = self.built_in.build()
            decider = Decider(policy=uniform(self.layout.actions), guards=tuple(guards))
        else:
            twin = self.settled.base.twin()
            decider = as_in_the_data(twin, twin.treatment_chance)
        plan = Plan(_PILOT_PARTICIPANTS, self._usual_size[1], self.goal, seed=-1)
        job = functools.partial(simulate_table, twin, decider, plan, 0)
        [pilot] = self.workers.map("Simulating a pilot", [job])
        return pilot
