"""Runs every policy through every variant, and keeps a few numbers from each trial."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.contracts import Twin
from jitwin.core.decider import Decider, Routine
from jitwin.core.engine import REPLICATES_PER_DRAW, Plan, run_trial, twin_for
from jitwin.core.errors import place
from jitwin.core.workers import Workers
from jitwin.policies.fixed import constant, uniform
from jitwin.twins.base import Variant

METRICS = ("mean", "p25", "participant_sd", "early", "treatments_per_day", "worse_off", "retention")
_JOB_DECISIONS = 200_000
_LEAST_JOBS = 8


class Scores(NamedTuple):
    metrics: Array
    """Axes: replicate, policy, and `METRICS`."""
    seconds: Array
    """Each policy's processor time for one trial, once compiled."""
    gain_by_day: Array
    """The goal above that of the same people under the reference. Axes: policy, day."""
    by_week: Array
    """The mean goal and its mean square over replicates. Axes: those two, policy, week."""
    tracked: Array
    """Axes: policy, tracked outcome."""
    goal_by_day: Array
    """Axes: policy, day."""
    errors_by_day: Array
    """Axes: policy, day, estimable context."""


def batches(plan: Plan, slots: int, replicates: int) -> list[range]:
    """Replicates in jobs of whole draws. The split must not depend on the number of workers."""
    per_draw = REPLICATES_PER_DRAW * plan.participants * plan.days * slots
    draws = min(_JOB_DECISIONS // per_draw, replicates // REPLICATES_PER_DRAW // _LEAST_JOBS)
    size = REPLICATES_PER_DRAW * int(np.clip(draws, 1, 50))
    return [range(start, min(start + size, replicates)) for start in range(0, replicates, size)]


def plan_of(variant: Variant, plan: Plan) -> Plan:
    return dataclasses.replace(plan, participants=variant.participants or plan.participants)


def score(
    variants: Sequence[Variant],
    deciders: Mapping[str, Decider],
    plan: Plan,
    replicates: int,
    early_days: int,
    workers: Workers,
) -> dict[str, Scores]:
    work = [
        (variant, batch)
        for variant in variants
        for batch in batches(plan_of(variant, plan), variant.twin.layout.slots, replicates)
    ]
    work.sort(key=lambda job: job[1].start)  # Workers then start on different programs.
    jobs = [
        partial(_score_batch, v.twin, deciders, plan_of(v, plan), batch, early_days, index % 2 == 1)
        for index, (v, batch) in enumerate(work)
    ]
    metrics = {v.name: np.empty((replicates, len(deciders), len(METRICS))) for v in variants}
    scores = {name: Scores(own, np.inf, *[0.0] * 5) for name, own in metrics.items()}
    label = f"Simulating {len(variants) * len(deciders) * replicates:,} trials"
    for done, (variant, batch) in zip(workers.map(label, jobs), work, strict=True):
        old, share = scores[variant.name], len(batch) / replicates
        old.metrics[batch] = done.metrics
        means = [total + share * part for total, part in zip(old[2:], done[2:], strict=True)]
        scores[variant.name] = Scores(old.metrics, np.minimum(old.seconds, done.seconds), *means)
    return scores


def _reference(twin: Twin, deciders: Mapping[str, Decider]) -> Decider:
    """No treatment or, where there is no such action, random ones under the same guards."""
    if twin.layout.has_untreated:
        never = Routine(fallback_probability=0.0)
        return Decider(policy=constant(0, twin.layout.actions), routine=never)
    return Decider(policy=uniform(twin.layout.actions), guards=next(iter(deciders.values())).guards)


def _score_batch(
    twin: Twin,
    deciders: Mapping[str, Decider],
    plan: Plan,
    replicates: range,
    early_days: int,
    backwards: bool,
) -> Scores:
    """Two workers that take the policies from opposite ends each compile half of them."""
    order = list(enumerate(deciders.items()))[:: -1 if backwards else 1]
    trials, seconds = [], np.full(len(deciders), np.inf)
    for replicate in replicates:
        if replicate % REPLICATES_PER_DRAW == 0:
            drawn = twin_for(twin, plan.seed, replicate)
        trials.append(run_trial(drawn, _reference(twin, deciders), plan, replicate))
        done = {}
        for index, (name, decider) in order:
            start = time.process_time()
            with place(f"policies.{name}"):
                done[index] = run_trial(drawn, decider, plan, replicate)
            seconds[index] = min(seconds[index], time.process_time() - start)
        trials += [done[index] for index in sorted(done)]

    def stacked(field: str) -> Array:
        """Axes: replicate, policy (the reference first), and the field's own."""
        values = np.array([getattr(trial, field) for trial in trials])
        return values.reshape(len(replicates), 1 + len(deciders), values[0].size)

    people, days = stacked("goal_by_participant"), stacked("goal_by_day")
    metrics = [
        people.mean(axis=-1),
        np.quantile(people, 0.25, axis=-1),
        people.std(axis=-1),
        days[..., :early_days].mean(axis=-1),
        stacked("treatments_by_day").mean(axis=-1),
        np.mean(people < people[:, :1] - 1e-9 * np.abs(people[:, :1]), axis=-1),
        stacked("retention")[..., 0],
    ]
    firsts = np.arange(0, plan.days, 7)
    weeks = np.add.reduceat(days[:, 1:], firsts, axis=-1) / np.diff(firsts, append=plan.days)
    return Scores(
        np.stack(metrics, axis=-1)[:, 1:],
        seconds,
        np.mean(days[:, 1:] - days[:, :1], axis=0),
        np.mean([weeks, weeks**2], axis=1),
        stacked("tracked")[:, 1:].mean(axis=0),
        days[:, 1:].mean(axis=0),
        stacked("errors_by_day")[:, 1:]
        .mean(axis=0)
        .reshape(len(deciders), *trials[0].errors_by_day.shape),
    )
