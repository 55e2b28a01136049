"""What each key of a variant does to simulated trials, and the fit of engagement and people."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jitwin import JitwinError
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial
from jitwin.evaluation import calibration, sweeps
from jitwin.evaluation.conditions import Matching
from jitwin.evaluation.tables import simulate_table
from jitwin.evaluation.target import balancing_weights, person_means, shift_tests
from jitwin.models.averaging import Component, averaged
from jitwin.policies.fixed import treating_with
from jitwin.twins.fitted.blueprint import Blueprint
from jitwin.twins.fitted.fitted import fit_twin
from jitwin.twins.fitted.fitting import Recipe
from jitwin.twins.fitted.settings import Assumed, VariantSettings
from jitwin.twins.fitted.store import load_twin, twin_to_json
from toys import Y, table_of
from worlds import World

FRAME = World(people=60, effect=0.5, effect_by_x=0, effect_by_time=0).trial(0)
TABLE, PLAN = table_of(FRAME), Plan(300, 30, Y)


@pytest.fixture(scope="module")
def base():
    return Blueprint(fit_twin(TABLE, Recipe({}, ())), Assumed(), VariantSettings(carry_over=False))


def trial(blueprint, chance=0.5, **changes):
    twin = blueprint.having(**changes).twin() if changes else blueprint.twin()
    return simulate_table(twin, Decider(policy=treating_with(chance, 2)), PLAN, 0)


def gains(blueprint, chance=1.0, **changes):
    """Each person's, over never treating."""
    return person_means(trial(blueprint, chance, **changes), "y") - person_means(
        trial(blueprint, 0.0, **changes), "y"
    )


def test_keys_of_the_effect(base):
    plain = gains(base)
    assert np.mean(gains(base, harmed=0.3) * plain < 0) == pytest.approx(0.3, abs=0.08)
    assert (
        gains(base, effect_spread=3).std()
        > 2 * plain.std()
        > 3 * gains(base, effect_spread=0).std()
    )
    assert gains(base, habituation=1).mean() / plain.mean() == pytest.approx(0.25, abs=0.1)
    assert gains(base, 0.5, burden=1).mean() > 0.01 + gains(base, burden=1).mean()


def test_keys_of_levels_and_edges(base):
    plain, unit = trial(base), base.fitted.best.parts["y/amount"].spread

    def slope(table):
        return np.polyfit(table["x"], table["y"], 1)[0]

    assert trial(base, shift={"y": 1})["y"].mean() - plain["y"].mean() == pytest.approx(
        unit, rel=0.2
    )
    assert (
        person_means(trial(base, person_scale=2), "y").std() > 1.7 * person_means(plain, "y").std()
    )
    assert trial(base, noise_scale=2)["y"].std() > 1.4 * plain["y"].std()
    assert abs(slope(trial(base, remove_edges=["x -> y"]))) < 0.1 < 0.3 < slope(plain)
    added = slope(trial(base, add_edges={"x -> y": 0.5})) - slope(plain)
    assert added == pytest.approx(0.5 * unit / TABLE["x"].std(), rel=0.2)
    summer, winter = (trial(base, season=0.5, season_peak=day)["y"].mean() for day in (15, 198))
    assert summer - winter == pytest.approx(unit, rel=0.2)


def test_measurement_error_misleads_policies_and_leaves_the_goal_true(base):
    plain, wrong = trial(base), trial(base, measurement_error={"x": 0.5, "y": 1.0})
    assert np.std(wrong["x"] - plain["x"]) == pytest.approx(0.5 * TABLE["x"].std(), rel=0.1)
    assert np.std(wrong["y"] - plain["y"]) == pytest.approx(TABLE["y"].std(), rel=0.1)
    goals = [
        run_trial(
            own.twin().draw(np.random.default_rng(0)),
            Decider(policy=treating_with(0.5, 2)),
            PLAN,
            0,
        ).goal_by_day
        for own in (base, base.having(measurement_error={"x": 0.5, "y": 1.0}))
    ]
    assert np.allclose(*goals)


def test_a_trend_stops_unless_it_is_let_go_on(base):
    def day_terms(**changes):
        calendar = base.having(**changes).twin().calendar
        return calendar.terms(np.array([29, 40, 9000]), np.zeros(3, int), np.zeros(3), False)[
            "(day)"
        ]

    assert day_terms().tolist() == [0.5] * 3
    assert day_terms(trend_reach=0.5) == pytest.approx([0.5, 0.77, 1.0], abs=0.01)


def test_an_assumed_variable_persists_and_acts(base):
    stress = {"persistence": 0.8, "effects": {"y": -1}, "moderates": -0.5}
    table = trial(base._replace(assumed=Assumed(variables={"stress": stress})))
    assert np.corrcoef(table["stress"][1:], table["stress"][:-1])[0, 1] == pytest.approx(
        0.8, abs=0.03
    )
    columns = np.c_[
        np.ones(len(table)), table["stress"], table["action"], table["action"] * table["stress"]
    ]
    _, level, effect, change = np.linalg.lstsq(columns, table["y"])[0]
    assert table["stress"][table["time"] == 0].std() == pytest.approx(1, abs=0.12)
    assert level < -0.5
    assert change / effect == pytest.approx(-0.5, abs=0.15)


def test_calibration_meets_a_standardized_effect_and_a_matching_condition(base):
    plan, wanted = Plan(40, 40, Y), base.having(standardized_effect=0.2)
    table = trial(wanted._replace(size=calibration.effect_size(calibration.sizing(wanted), plan)))
    free = table.take(table["available"] == 1)
    effect = free["y"][free["action"] == 1].mean() - free["y"][free["action"] == 0].mean()
    assert effect / TABLE["y"].std() == pytest.approx(0.2, abs=0.06)

    condition = {"statistic": "between_share", "low": 0.6}
    assert not calibration.matched(base, {"c": Matching(**condition)}, plan, base)[1][0]["passed"]
    fixed, [row] = calibration.matched(
        base, {"c": Matching(**condition, adjust="person_scale")}, plan, base
    )
    assert row["passed"]
    assert 1.3 < fixed.settings.person_scale < 3
    alike, adjusting = base.having(person_scale=0.1), Matching(**condition, adjust="person_scale")
    assert calibration.matched(alike, {"c": adjusting}, plan, base)[0].settings.person_scale == 0.1


def test_dropout_and_gaps_are_fitted_and_answer_to_the_dose():
    rng, frame = np.random.default_rng(0), World(people=150, slots=2).trial(1)
    load = pl.col("treated").cast(float).ewm_mean(alpha=1 / 6, adjust=False).over("id")
    frame = frame.with_columns(load=load, luck=rng.random(len(frame)), gap=rng.random(len(frame)))
    leaves = (pl.col("slot") == 1) & (
        pl.col("luck") < 1 / (1 + (4.5 - 8 * (pl.col("load") - 0.4)).exp())
    )
    frame = frame.filter(leaves.cum_sum().shift(fill_value=0).over("id") == 0)
    frame = frame.with_columns(y=pl.when(pl.col("gap") > 0.2).then("y"))
    blueprint = Blueprint(fit_twin(table_of(frame), Recipe({})), Assumed(), VariantSettings())
    rows = {chance: len(trial(blueprint, chance)) / (300 * 60) for chance in (0.1, 0.5, 0.9)}
    assert rows[0.1] > rows[0.5] > rows[0.9] + 0.2
    assert rows[0.5] == pytest.approx(len(frame) / (150 * 60), abs=0.1)
    assert np.isnan(trial(blueprint)["y"]).mean() == pytest.approx(0.2, abs=0.03)
    assert len(trial(blueprint, dropout_scale=0)) == 300 * 60

    def goal(after):
        twin = blueprint.having(after_dropout=after).twin().draw(np.random.default_rng(0))
        return run_trial(twin, Decider(policy=treating_with(0.9, 2)), PLAN, 0).goal_by_day[-1]

    assert goal("untreated") > goal(-1) + 0.3 > goal("lowest") + 0.6


@pytest.mark.parametrize("kind", ["per_person", "strata"])
def test_a_cast_keeps_a_shape_that_is_not_normal_and_replays_context(kind, tmp_path):
    group = pl.col("id") % 3
    frame = FRAME.with_columns(group=group, y=pl.col("y") + 6 * (group == 1))
    recipe = Recipe(
        {"y": "continuous"},
        (),
        heterogeneity=kind,
        strata="group" if kind == "strata" else None,
        replay=("x",),
    )
    (tmp_path / "twin.json").write_text(
        twin_to_json(fit_twin(table_of(frame, context=["group", "x"]), recipe))
    )
    table = trial(Blueprint(load_twin(tmp_path / "twin.json"), Assumed(), VariantSettings()))
    levels, groups = person_means(table, "y"), person_means(table, "group")
    assert levels[groups == 1].mean() - levels[groups != 1].mean() == pytest.approx(6, abs=1)
    assert np.isin(table["x"], FRAME["x"]).all()


def test_shift_tests_and_balancing_weights():
    ours, sample = person_means(TABLE, "x"), np.random.default_rng(0).normal(0, 0.5, 80)
    [described] = shift_tests(TABLE, {"x": 0.3})
    assert described["p"] == pytest.approx(stats.ttest_1samp(ours, 0.3).pvalue)
    assert not shift_tests(TABLE, {"x": sample})[0]["shifted"]
    assert shift_tests(TABLE, {"x": ours.mean() + 8 * (sample - sample.mean())})[0]["shifted"]
    assert balancing_weights(TABLE, {"x": 0.3}) @ ours == pytest.approx(0.3, abs=0.01)
    assert balancing_weights(TABLE, {"x": 9.0}) is None


@given(st.floats(-2, 2), st.floats(0.1, 2), st.floats(-1, 1))
def test_model_averaging_matches_integration(estimate, se, centre):
    variance = 1 / (se**-2 + 1 / 25)
    mixture = [Component(0.5, 0.0, 0.05), Component(0.5, centre, 0.7)]
    mean, covariance = averaged(
        np.array([estimate * variance / se**2]), np.eye(1) * variance, 0, 5, mixture
    )
    grid = np.linspace(-6, 6, 4001)
    weights = sum(stats.norm.pdf(grid, m, s) for _, m, s in mixture) * stats.norm.pdf(
        estimate, grid, se
    )
    assert mean[0] == pytest.approx(np.average(grid, weights=weights), abs=1e-4)
    assert covariance[0, 0] == pytest.approx(
        np.average((grid - mean[0]) ** 2, weights=weights), abs=1e-4
    )


def test_a_grid_expands_and_its_leader_changes_where_the_lines_cross():
    grid = {"shift": {"y": {"from": 0, "to": 1, "steps": 3}}, "carry_over": [True, False]}
    tables, points = sweeps.expanded({"g": {"burden": 1, "grid": grid}})
    assert tables["g[0.5, false]"] == {"burden": 1, "shift": {"y": 0.5}, "carry_over": False}
    results = [
        {"variant": label, "policy": policy, "mean": mean, "chance_wins": 1}
        for label, point in points.items()
        for policy, mean in (("flat", 0.7), ("rising", point.at["shift.y"]))
    ]
    first, _ = sweeps.leaders(points, results, ["flat", "rising"])
    assert (first["first"], first["changes"]) == (
        "flat",
        [{"at": pytest.approx(0.7), "policy": "rising"}],
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"add_edges": {"y -> x": 1}}, 'Use "last y"'),
        ({"add_edges": {"x y": 1}}, "parent -> child"),
        ({"remove_edges": ["available -> x"]}, "is not a parent"),
        ({"shift": {"yy": 1}}, "Did you mean 'y'"),
        ({"after_dropout": "lowest"}, "nobody leaves"),
        ({"effect_part": "gate"}, "fitted and not assumed"),
    ],
)
def test_a_variant_that_could_change_nothing_is_refused(base, changes, message):
    with pytest.raises(JitwinError, match=message):
        base.having(**changes).twin()
