"""Do tests and intervals keep their promises, and does power agree with its closed form?

Usage: python benchmarks/inference.py [TRIALS] [null | coverage | power]...
"""

import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import stats

import jitwin
from jitwin.analysis.design import AnalysisSettings
from jitwin.analysis.effects import analyze
from jitwin.core.decider import Decider, Routine
from jitwin.core.engine import Plan
from jitwin.core.expressions import Expression
from jitwin.core.workers import Workers
from jitwin.custom import Layout, Situation, Step, Stream, Twin, static
from jitwin.evaluation.learning import retraced
from jitwin.evaluation.tables import simulate_table
from jitwin.policies.base import Briefing
from jitwin.policies.fixed import uniform
from jitwin.policies.thompson.settings import ThompsonSettings

Y = Expression("y")


class World(Twin):
    """y = level + slope x + action (effect + by_dose dose) + noise. The dose is a recent rate."""

    slots: int = static(default=2)
    availability: float = 0.8
    level_sd: float = 0.5
    slope: float = 0.5
    effect: float = 0.0
    by_dose: float = 0.0

    person_noise = (Stream("level", "normal"),)
    decision_noise = (Stream("x", "normal"), Stream("y", "normal"), Stream("free", "uniform"))

    @property
    def layout(self):
        return Layout(2, ("x",), ("y",), self.slots)

    def person(self, noise):
        return self.level_sd * noise["level"], jnp.zeros(())

    def show(self, state, clock, noise):
        return state, Situation(
            clock, {"x": jnp.float64(noise["x"])}, noise["free"] < self.availability
        )

    def step(self, state, situation, action, noise):
        level, dose = state
        y = level + self.slope * situation.context["x"] + noise["y"]
        y += action * (self.effect + self.by_dose * dose)
        return (level, 0.8 * dose + 0.2 * action), Step({"y": y}, action, None)


def closed_form(people, by_day, slots, availability, chance, terms, controls):
    """Power at the 5% level (Liao and others, 2016), for an effect in residual SDs."""
    size = people * slots * availability * chance * (1 - chance) * np.sum(by_day**2)
    df = people - terms - controls
    return stats.ncf.sf(stats.f.isf(0.05, terms, df), terms, df, size)


def null(trials):
    smooth = {"use": "oralytics", "burden": [0, 0]}
    policies = {
        "fixed": {"use": "random", "probability": 0.5},
        "pooled, clipped, daily": {"use": "thompson"},
        "pooled, smooth, weekly": smooth,
        "partly pooled": {"use": "rebandit"},
    }
    study = {
        "twin": World(),
        "trial": {"participants": 70, "days": 42},
        "analysis": {"controls": ["x"]},
        "policies": policies,
        "power": {"participants": [30], "replicates": trials},
    }
    print(jitwin.power(study).power.filter(effect="none"))


def power(trials):
    day = np.arange(42.0)
    shapes = {
        "constant": ({}, []),
        "linear": ({}, ["day"]),
        "quadratic": ({"peak_day": 28}, ["day", "day ** 2"]),
    }
    for shape, (keys, terms) in shapes.items():
        sizes = [15, 25, 42, 60]
        study = {
            "twin": World(slots=5, availability=0.5, level_sd=0.0, slope=0.0),
            "trial": {"participants": 42, "days": 42},
            "analysis": {"controls": terms, "moderators": terms},
            "policies": {"fixed": {"use": "random", "probability": 0.4}},
            "power": {"participants": sizes, "replicates": trials, "effect": 0.1, "shape": shape}
            | keys,
        }
        part = jitwin.power(study, progress=False).summary["power"]
        rise = {"constant": day**0, "linear": day, "quadratic": day * (56 - day)}[shape]
        by_day, count = 0.1 * part["outcome_sd"] * rise / rise.mean(), 1 + len(terms)
        theory = closed_form(np.array(sizes), by_day, 5, 0.5, 0.4, count, count)
        curve = part["policies"][0]["curves"]["declared"]
        print(
            shape,
            np.round(curve["rejects"], 3),
            theory.round(3),
            curve["smallest_size"],
            flush=True,
        )


# The learner's rate of treatment is a matter of chance, and the mean effect depends on that rate.
DOSED = World(effect=-1.0, by_dose=3.0, level_sd=0.0, slope=0.0, availability=1.0)


def learner(world, plan):
    pilot = simulate_table(world, Decider(policy=uniform(2)), plan, -1)
    settings = ThompsonSettings(
        use="", features=[], allocation="smooth", steepness=2.0, limits=(0.1, 0.9)
    )
    policy = settings.build(Briefing(world.layout, Y, pilot, plan.days))
    return Decider(policy=policy, routine=Routine(update_every=4))


def both_intervals(world, plan, replicates):
    """For each replicate: the estimate, and its ordinary and its adaptive SE."""
    decider, found = learner(world, plan), []
    for replicate in replicates:
        table = simulate_table(world, decider, plan, replicate)
        learnings = None, retraced(decider, table)
        effects = [analyze(table, AnalysisSettings(), learning=own).effects[0] for own in learnings]
        found.append([effects[0].estimate, effects[0].se, effects[1].se])
    return found


def coverage(trials):
    for people in (100, 500):
        plan, world = Plan(people, 12, Y), DOSED
        jobs = [partial(both_intervals, world, plan, range(i, trials, 8)) for i in range(8)]
        estimate, *errors = np.concatenate(list(Workers().map("", jobs))).T
        covers = [np.mean(abs(estimate - estimate.mean()) < 1.97 * se) for se in errors]
        print(
            f"{people} people: SD {estimate.std():.3f}. Ordinary SE {errors[0].mean():.3f} covers "
            f"{covers[0]:.1%}. Adaptive SE {errors[1].mean():.3f} covers {covers[1]:.1%}.",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[2:] or ["null", "coverage", "power"]:
        globals()[name](int(sys.argv[1]) if sys.argv[1:] else 2000)
