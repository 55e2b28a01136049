import dataclasses

import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitwin
import worlds
from jitwin.core.conditions import Conditions
from jitwin.core.contracts import Policy
from jitwin.core.decider import Decider, Routine
from jitwin.core.engine import Plan, run_trial
from jitwin.core.noise import Stream
from jitwin.evaluation.tables import simulate_frame
from jitwin.policies.catalog import POLICIES
from jitwin.policies.fixed import constant
from toys import COIN, Linear, Y, briefing

MESS = Conditions(entry_size=3, entry_every=4, delay_days=1, late=0.5, late_days=3, missing=0.1)
PLAN = Plan(14, 10, Y, conditions=MESS)


def frame(twin, decider, plan=PLAN, replicates=1):
    return simulate_frame(twin, decider, plan, range(replicates))


class Tampered(Linear):
    """One outcome is far off."""

    who: int = -1
    time: int = -1

    decision_noise = (*Linear.decision_noise, Stream("who", "participant"))

    def step(self, state, situation, action, noise):
        state, step = super().step(state, situation, action, noise)
        here = (noise["who"] == self.who) & (situation.clock.time == self.time)
        return state, step._replace(outcomes={"y": step.outcomes["y"] + 30 * here}, context=None)


class Peeks(Policy):
    """It ignores `arrived`, and takes in whatever it is shown."""

    def start(self, key):
        return 0.0

    def decide(self, shared, personal, situation, allowed, noise):
        return 0.5 + 0.4 * jnp.sin(shared) * jnp.array([-1, 1]), ()

    def learn(self, shared, personal, rows, key):
        return shared + jnp.nansum(rows.step.outcomes["y"]), personal


LEARNERS = {
    "peeks": None,
    "oralytics": {"prior_until": 0},
    "rebandit": {},
    "rlsvi": {"limits": (0.01, 0.99), "noise_variance": 1.0},
    "q_learning": {"state": ["x > 0"]},
}


@pytest.fixture(scope="module", params=LEARNERS)
def learner(request):
    use, keys = request.param, LEARNERS[request.param]
    policy = Peeks() if keys is None else POLICIES[use](use=use, **keys).build(briefing(Linear()))
    decider = Decider(policy=policy, routine=Routine(update_every=2))
    return use, decider, frame(Tampered(), decider)


@settings(max_examples=25)
@given(st.integers(0, 13), st.integers(0, 29))
def test_an_outcome_that_has_not_arrived_changes_no_decision(learner, who, time):
    use, decider, plain = learner
    changed = frame(Tampered(who=who, time=time), decider)
    [row] = plain.filter(participant=who, time=time).to_dicts()
    differs = plain.filter(plain["probability_1"] != changed["probability_1"])
    dates, night = differs["entered_on"] + differs["day"], row["entered_on"] + row["arrived_on"]
    assert (dates > night).all()
    if row["y"] is None:
        assert differs.is_empty()
    elif use == "peeks" and night < 23:
        assert dates.min() == night + 2 - night % 2  # The day after the next update.


class Counts(Policy):
    """Its note has the rows that it has received and learned from."""

    def enrol(self, shared):
        return jnp.zeros(2)

    def decide(self, shared, personal, situation, allowed, noise):
        return jnp.full(2, 0.5), personal

    def receive(self, personal, rows):
        return personal.at[0].add(rows.arrived.sum())

    def learn(self, shared, personal, rows, key):
        return shared, personal.at[:, 1].add(rows.arrived.sum(axis=0))


def test_every_row_arrives_once_and_on_its_night():
    decider = Decider(policy=Counts(), routine=Routine(update_every=3))
    record = run_trial(Linear(), decider, PLAN, 0, keep_rows=True).record
    for day, who in np.ndindex(10, 14):
        date = who // 3 * 4 + day
        nights = date - day + np.arange(10)[:, None] + record.wait[..., who]
        expected = [np.sum(nights < date), np.sum(nights < date // 3 * 3)]
        assert record.rows.note[day, 0, who].tolist() == expected


def test_staggered_entry_changes_nothing_for_those_who_learn_alone():
    twin = Linear(effect=0.3, leaving=0.01)
    policy = POLICIES["thompson"](use="", pooling="none").build(briefing(twin))
    plans = [
        Plan(14, 10, Y, conditions=c)
        for c in (Conditions(), Conditions(entry_size=3, entry_every=4))
    ]
    together, in_turn = (run_trial(twin, Decider(policy=policy), plan, 0) for plan in plans)
    for one, other in zip(together[:-1], in_turn[:-1], strict=True):
        assert np.allclose(one, other)
    together, in_turn = (frame(twin, Decider(policy=policy), plan) for plan in plans)
    assert np.allclose(together.to_numpy(), in_turn.drop("entered_on").to_numpy())


def test_latecomers_gain_from_a_pooled_learner():
    twin = Linear(effect=1.0, availability=1.0)
    rows = frame(twin, Decider(policy=POLICIES["thompson"](use="").build(briefing(twin))))
    first_day = rows.filter(day=0).group_by("entered_on").agg(pl.mean("probability_1"))
    assert first_day.sort("entered_on")["probability_1"][[0, -1]].to_list() == pytest.approx(
        [0.5, 0.8]
    )


def test_delays_and_gaps_have_their_chances_and_leave_the_goal_alone():
    plan = dataclasses.replace(PLAN, participants=300)
    rows = frame(Linear(), COIN, plan)
    waits = np.bincount(rows["arrived_on"] - rows["day"]) / len(rows)
    assert waits == pytest.approx([0, 0.5, 0.25, 0.125, 0.125], abs=0.03)
    assert rows["y"].is_null().mean() == pytest.approx(0.1, abs=0.015)
    clean = dataclasses.replace(plan, conditions=Conditions())
    goals = [run_trial(Linear(), COIN, each, 0).goal_by_day for each in (plan, clean)]
    assert np.allclose(*goals)


def test_a_warm_up_and_outages_decide_in_the_policys_place():
    routine = Routine(warm_up_days=2, warm_up_probability=0.25, fallback_probability=0.6)
    plan = Plan(6, 200, Y, conditions=Conditions(entry_size=3, entry_every=1, outage=0.2))
    rows = frame(Linear(), Decider(policy=constant(1, 2), routine=routine), plan)
    assert rows.filter(available=0)["action"].sum() == 0
    rows = rows.filter(available=1).with_columns(down=pl.col("probability_1") == 0.6)
    by_date = rows.group_by(pl.col("day") + pl.col("entered_on")).agg(pl.mean("down"))["down"]
    assert set(by_date) == {0, 1}
    assert by_date.mean() == pytest.approx(0.2, abs=0.07)
    up = rows.filter(down=False)
    assert up["probability_1"].to_list() == np.where(up["day"] < 2, 0.25, 1).tolist()


def test_budgets_hold_for_the_policy_and_for_the_fallback():
    study = {
        "twin": Linear(),
        "trial": {"participants": 10, "days": 21, "replicates": 1},
        "conditions": {"daily_budget": 2, "weekly_budget": 9, "outage": 0.5},
        "policies": {"always": {"use": "constant", "action": 1, "fallback_probability": 1}},
    }
    rows = jitwin.simulate(study, "always")
    for period, most in [(pl.col("day"), 2), (pl.col("day") // 7, 9)]:
        assert rows.group_by("participant", period).agg(pl.sum("action"))["action"].max() == most


@pytest.mark.parametrize(
    ("twin", "policy"),
    [("lifestyle", "q_learning"), ("glucose", "two_stage"), ("stepcount", "sarsa")],
)
def test_the_built_in_twins_take_every_condition(twin, policy):
    conditions = {"entry_size": 2, "update_every": 3, "late": 0.3, "missing": 0.2, "outage": 0.1}
    study = {
        "twin": {"use": twin},
        "trial": {"participants": 6, "days": 20, "replicates": 1},
        "conditions": conditions | {"warm_up_days": 2},
        "policies": {"own": {"use": policy}},
    }
    rows = jitwin.simulate(study, "own")
    goal = jitwin.check(study).summary["trial"]["goal"]
    assert rows["entered_on"].unique().to_list() == [0, 7, 14]
    assert 0.05 < rows[goal].is_null().mean() < 0.4


def test_a_fitted_twin_takes_every_condition():
    mess = {"entry_size": 2, "update_every": 3, "late": 0.3, "missing": 0.2, "outage": 0.1}
    study = worlds.study({"own": {"use": "oralytics"}}, participants=6, replicates=1)
    rows = jitwin.simulate(study | {"conditions": mess}, "own", data=worlds.World(days=12).trial(0))
    assert 0.1 < rows["y"].is_null().mean() < 0.3


def test_a_policys_routine_comes_before_the_studys_and_that_before_a_presets():
    policies = {"preset": {"use": "oralytics"}, "own": {"use": "oralytics", "update_every": 2}}

    def cadences(**conditions):
        study = {"twin": Linear(), "policies": policies, "conditions": conditions}
        rows = jitwin.check(study).summary["trial"]["policies"]
        return [row["description"].rpartition("updated ")[2] for row in rows]

    assert cadences() == ["every 7 days.", "every 2 days."]
    assert cadences(update_every=1) == ["daily.", "every 2 days."]
