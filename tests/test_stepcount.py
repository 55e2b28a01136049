"""StepCountJITAI, and every twin as a Gymnasium environment."""

import json
import warnings

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jitwin
from conftest import SHARED
from jitwin.core.conditions import Conditions
from jitwin.core.contracts import Layout, Step
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan
from jitwin.core.expressions import Expression
from jitwin.evaluation.tables import simulate_table
from jitwin.policies.base import Briefing
from jitwin.policies.catalog import POLICIES
from jitwin.policies.fixed import constant, uniform
from jitwin.twins.stepcount.settings import StepCountSettings
from toys import Linear, Y, briefing
from worlds import World, study

STEPS = Expression("steps")
TWIN = StepCountSettings(use="stepcount").build()
REFERENCE = SHARED / "methods" / "stepcount-reference.json"
needs_shared = pytest.mark.skipif(not REFERENCE.exists(), reason="../shared is absent")


def built(use, **keys):
    return POLICIES[use](use=use, **keys).build(Briefing(TWIN.layout, STEPS, None, 51))


def tailored(name):
    return built("rule", rules=[{"when": name, "action": 3}, {"action": 2}])


PUBLISHED = {
    "uniform_random": uniform(4),
    **{f"constant_{action}": constant(action, 4) for action in range(4)},
    "tailored_to_true_context": tailored("context"),
    "tailored_to_inferred_context": tailored("likely_context"),
}


@needs_shared
@pytest.mark.parametrize("name", PUBLISHED)
def test_returns_and_lengths_match_the_package(name):
    theirs, people = json.loads(REFERENCE.read_text())["policies"][name], 20_000
    table = simulate_table(TWIN, Decider(policy=PUBLISHED[name]), Plan(people, 51, STEPS), 0)
    for key, weights in [("return", table["steps"]), ("length", None)]:
        ours = np.bincount(table["participant"], weights)
        error = np.hypot(theirs[f"se_{key}"], ours.std() / people**0.5)
        assert ours.mean() == pytest.approx(theirs[f"mean_{key}"], abs=4 * error + 1e-9)


@needs_shared
def test_the_shared_study_runs():
    result = jitwin.run(SHARED / "studies" / "stepcount.toml")
    assert result.validation["passed"]
    assert result.results["mean"][1] == pytest.approx(387.5 / 51)
    assert "Stay" in result.html()


@pytest.mark.parametrize(
    ("dynamics", "sd"), [("uniform", 0.15 * 0.01 / 12**0.5), ("beta", (0.15 * 0.85 / 101) ** 0.5)]
)
def test_the_stochastic_versions_keep_the_means(dynamics, sd):
    twin = StepCountSettings(use="stepcount", dynamics=dynamics).build()
    table = simulate_table(twin, Decider(policy=constant(2, 4)), Plan(20_000, 2, STEPS), 0)
    habituation, steps = table["habituation"][1::2], table["steps"][::2]
    assert (habituation.mean(), habituation.std()) == pytest.approx((0.15, sd), rel=0.02)
    assert np.std(steps - 200 * (1 - habituation)) == pytest.approx(10, rel=0.02)
    assert steps.mean() == pytest.approx(170.1, abs=0.3)


def test_the_checks_fail_on_another_sensor():
    table = simulate_table(TWIN, Decider(policy=uniform(4)), Plan(500, 51, STEPS), 0)
    checks = StepCountSettings(use="stepcount", sensor_noise=0.8).check(table)
    assert [check.name for check in checks if not check.passed] == ["Mislabelled contexts"]


class Tempting(Linear):
    """Treating pays double, and may drive the person away."""

    layout = Layout(2, ("x",), ("y",), leaving_ends_rewards=True)

    def step(self, state, situation, action, noise):
        return state, Step({"y": 1.0 + action}, action, None, noise["uniform"][1] < 0.3 * action)


@pytest.mark.parametrize(
    ("use", "keys"),
    [
        ("q_learning", {"state": ["x > 0"], "learning_rate": 0.01}),
        ("dqn", {"hidden": [8], "gradient_steps_per_decision": 0.2, "target_sync": 50}),
    ],
)
def test_learners_of_values_learn_that_leaving_ends_the_rewards(use, keys):
    twin = Tempting(availability=1.0)
    policy = POLICIES[use](use=use, discount=0.9, **keys).build(briefing(twin))
    plan = Plan(4000, 25, Y, conditions=Conditions(entry_size=200))
    wary, blind = (
        simulate_table(twin, Decider(policy=own), plan, 0)["probability"][-500:].mean()
        for own in (policy, policy.replace(leaving_ends_rewards=False))
    )
    assert wary < 0.2 < 0.8 < blind


@pytest.mark.parametrize("twin", ["stepcount", "lifestyle", "glucose", "fitted", "own"])
def test_gymnasiums_checker_passes(twin):
    if twin == "fitted":
        env = jitwin.environment(study({}), data=World(people=20, days=12).trial(0))
    else:
        env = jitwin.environment({"twin": Linear() if twin == "own" else {"use": twin}})
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env, skip_render_check=True)
    assert env.observation_space.shape == (len(env.observed),)


@pytest.mark.parametrize("twin", [{"use": "stepcount"}, Linear(effect=1.0, leaving=0.02)])
def test_an_episode_is_a_participant_of_the_simulated_trial(twin):
    action = 2 if isinstance(twin, dict) else 1
    settings = {"twin": twin, "trial": {"participants": 4, "days": 20, "replicates": 1}}
    settings |= {
        "conditions": {"daily_budget": 1},
        "policies": {"a": {"use": "constant", "action": action}},
    }
    rows, env = jitwin.simulate(settings, "a").filter(participant=3), jitwin.environment(settings)
    env.reset(options={"replicate": 0, "participant": 3})
    steps = [env.step(action) for _ in range(len(rows))]
    assert [step[1] for step in steps] == pytest.approx(
        rows["steps" if action == 2 else "y"].to_list(), abs=1e-6
    )
    assert [step[2] for step in steps] == [False] * (len(rows) - 1) + [action == 2]
