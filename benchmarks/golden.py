"""How far does the released preset lie from the authors' own simulator?

Usage: python benchmarks/golden.py REFERENCE_JSON [PEOPLE]
"""

import json
import sys
from pathlib import Path

import numpy as np

from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial
from jitwin.core.expressions import Expression
from jitwin.policies.fixed import constant, uniform
from jitwin.twins.lifestyle.settings import LifestyleSettings

COHORT = 100


def distances(reference: dict, people: int) -> dict[str, float]:
    """Each golden value's distance from ours, in combined standard errors."""
    plan, found = Plan(COHORT, 365, Expression("effective_reward")), {}

    def trials(policy, **switches):
        twin = LifestyleSettings(use="lifestyle", preset="released", **switches).build()
        runs = [run_trial(twin, Decider(policy=policy), plan, r) for r in range(people // COHORT)]
        tracked = np.array([run.tracked for run in runs]).T
        days = np.array([run.goal_by_day for run in runs])
        return days, dict(zip(twin.layout.tracked, tracked, strict=True))

    def compare(name, ours, theirs):
        error = np.hypot(ours.std(ddof=1) / np.sqrt(len(ours)), theirs["se"])
        found[name] = float((ours.mean() - theirs["mean"]) / error)

    random, (days, tracked) = reference["random"], trials(uniform(8))
    compare("random", days.mean(axis=1), random)
    for period, theirs in random["by_period"].items():
        first, last = map(int, period.split("_")[1:])
        compare(period, days[:, first - 1 : last].mean(axis=1), theirs)
    for name in ("gross_reward", "penalty"):
        compare(name, tracked[name], random[name])
    for name, theirs in random["violation_rate"].items():
        compare(f"violates {name}", tracked[f"violates_{name}"], theirs)
    for name, theirs in random["state_mean_end_of_day"].items():
        compare(f"mean {name}", tracked.get(f"end_{name}", tracked.get(f"violates_{name}")), theirs)

    # The authors' simulator has no engagement process, which matters to every policy but random.
    for index, (name, theirs) in enumerate(reference["constant_action"].items()):
        compare(name, trials(constant(index, 8), dropout=False)[0].mean(axis=1), theirs)
    ablations = reference["random_under_ablation"]
    compare("disengaged", 1 - tracked["engaged"], ablations["full"]["share_days_disengaged"])
    for name in ablations.keys() - {"note"}:
        switch = {} if name == "full" else {name.removeprefix("no_"): False}
        compare(name, trials(uniform(8), **switch)[0].mean(axis=1), ablations[name])
    return found


if __name__ == "__main__":
    found = distances(
        json.loads(Path(sys.argv[1]).read_text()), *map(int, sys.argv[2:] or [20_000])
    )
    for name, distance in found.items():
        print(f"{name:24}{distance:+.2f}")
    print(f"{len(found)} values; the farthest is {max(map(abs, found.values())):.2f} errors away")
