from pathlib import Path

import numpy as np
import polars as pl
import pytest

import jitwin
from jitwin.core.decider import Decider
from jitwin.core.engine import Plan, run_trial, twin_for
from jitwin.evaluation.tables import simulate_table
from jitwin.policies.fixed import constant
from jitwin.twins.fitted.fitted import fit_twin
from jitwin.twins.fitted.fitting import Fitter, Recipe
from jitwin.twins.fitted.settings import TwinSettings
from jitwin.twins.fitted.store import load_twin, twin_to_json
from jitwin.twins.fitted.variants import drafts
from recovery import recover, world_of
from toys import COIN, Y, table_of
from worlds import FAMILIES, POLICIES, World, study

PLAN = Plan(200, 30, Y)
STEADY = World(people=150, effect=0.5, effect_by_x=0.0, effect_by_time=0.0, effect_sd=0.0, lag=0.4)


@pytest.fixture(scope="module")
def fitted():
    return fit_twin(table_of(STEADY.trial(0)), Recipe({}))


def gain_of_always(twin):
    never, always = (run_trial(twin, Decider(policy=constant(a, 2)), PLAN, 0) for a in (0, 1))
    return np.mean(always.goal_by_day - never.goal_by_day) / always.treatments_by_day.mean() * 3


def families(frame, recipe=None, **roles):
    twin = Fitter(table_of(frame, **roles), recipe or Recipe({})).fit().twin
    return {variable.name: variable.describe() for variable in twin.variables}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_picked_and_its_intervals_cover(family):
    right, fits = zip(*(recover(world_of(family), seed) for seed in range(15)), strict=True)
    assert all(right)
    assert 0.8 <= np.mean([covered for fit in fits for _, covered in fit.values()]) <= 0.97
    assert abs(np.mean([fit["amount: effect"][0] for fit in fits])) < 0.06


def test_carry_over_has_its_closed_form_and_can_be_switched_off(fitted):
    assert gain_of_always(fitted.best) == pytest.approx(0.5 / (1 - 0.4), rel=0.1)
    assert gain_of_always(fitted.best.replace(carry_over=False)) == pytest.approx(0.5, rel=0.07)


def test_without_carry_over_the_datas_own_trial_keeps_its_level(fitted):
    twins = (fitted.best, fitted.best.replace(carry_over=False))
    with_it, without = (run_trial(twin, COIN, PLAN, 0).goal_by_day.mean() for twin in twins)
    assert with_it == pytest.approx(without, abs=0.01)


@pytest.mark.parametrize("scale", [0.0, 2.0, -1.0])
def test_effect_scale_scales_the_effect(fitted, scale):
    twin = fitted.best.replace(carry_over=False)
    scaled = gain_of_always(twin.replace(effect_scale=scale))
    assert scaled == pytest.approx(scale * gain_of_always(twin), rel=1e-3, abs=0)


def test_the_twin_refitted_on_its_own_trial_is_the_same_twin(fitted):
    """The fit and the compiled trial must build the same terms."""
    twin = twin_for(fitted.best, 1, 0)
    again = fit_twin(simulate_table(fitted.best, COIN, PLAN, 0), Recipe({})).best
    for name, part in twin.parts.items():
        refit = again.parts[name]
        errors = (refit.coefficients - part.coefficients) / np.linalg.norm(
            refit.uncertainty.root, axis=1
        )
        assert np.abs(errors[1:]).max() < 4, name


def test_an_effect_that_fades_with_the_day_or_with_the_dose():
    world = World(people=60, effect=0.2, effect_by_time=-0.8, effect_by_x=0.0, effect_sd=0.2)
    fitted = fit_twin(table_of(world.trial(2)), Recipe({}))
    assert gain_of_always(fitted.by_day) > 0.1
    assert gain_of_always(fitted.by_dose) < 0


def test_the_data_choose_the_dose_where_they_can():
    rng = np.random.default_rng(0)
    frame = World(people=60).without_effect().trial(0)
    chance = rng.choice([0.1, 0.9], 60)[frame["id"]]
    frame = frame.with_columns(
        chance=chance, treated=pl.col("available") & pl.Series(rng.random(len(frame)) < chance)
    )
    dose = pl.col("treated").cum_sum().over("id")
    frame = frame.with_columns(y=pl.col("y") + pl.col("treated") * (1.5 - dose / 25))
    variants = [
        draft.built()
        for draft in drafts(fit_twin(table_of(frame), Recipe({})), TwinSettings(), {}, ["y"])
    ]
    assert [variant.name for variant in variants] == ["base", "no_carry_over"]
    assert variants[0].twin.follows_dose


@pytest.mark.parametrize(
    ("effects", "is_noise"),
    [
        ({}, True),
        ({"effect": 0.2}, False),
        ({"effect_by_x": 0.2}, False),
        ({"effect_sd": 0.3}, False),
    ],
)
def test_no_effect_stays_in_play_until_the_data_rule_it_out(effects, is_noise):
    world = World(**vars(World().without_effect()) | effects)
    variants = [
        draft.built()
        for draft in drafts(
            fit_twin(table_of(world.trial(3)), Recipe({})), TwinSettings(), {}, ["y"]
        )
    ]
    assert ("effect_is_noise" in [v.name for v in variants if v.decides]) == is_noise


def with_past_treatment(frame):
    return frame.with_columns(before=pl.col("treated").shift(fill_value=False).over("id"))


def test_a_delayed_harm_reverses_the_verdict():
    frame = with_past_treatment(World().without_effect().trial(0))
    frame = frame.with_columns(y=pl.col("y") + 0.3 * pl.col("treated") - 0.6 * pl.col("before"))
    assert gain_of_always(fit_twin(table_of(frame), Recipe({})).best) == pytest.approx(
        -0.3, abs=0.15
    )
    policies = {name: POLICIES[name] for name in ("never", "always")}
    assert jitwin.compare(study(policies, replicates=60), data=frame).verdict["winner"] == "never"


def test_a_rest_after_each_treatment_is_learned():
    frame = World().without_effect().trial(0)
    treated, available = frame["treated"].to_numpy().copy(), frame["available"].to_numpy().copy()
    for row in range(1, len(frame)):
        if treated[row - 1] and row % 90:
            treated[row] = available[row] = False
    twin = fit_twin(table_of(frame.with_columns(treated=treated, available=available)), Recipe({}))
    rows = simulate_table(twin.best, Decider(policy=constant(1, 2)), PLAN, 0)
    assert np.mean(rows["action"][1:] * rows["action"][:-1]) < 0.01


def test_a_ceiling_does_not_shrink_the_effect():
    frame = World(people=100, level=1.0).trial(0).with_columns(y=pl.col("y").clip(0.3, 1.5))
    part = fit_twin(table_of(frame), Recipe({})).best.parts["y/amount"]
    assert part.coefficients[part.terms.index("action")] == pytest.approx(0.3, abs=0.06)
    assert part.spread == pytest.approx(0.7, rel=0.05)


def test_each_outcome_has_its_own_evidence_of_an_effect():
    frame = World().without_effect().trial(3)
    noise = np.random.default_rng(0).normal(size=(2, len(frame)))
    frame = frame.with_columns(direct=pl.col("treated") + noise[0])
    frame = frame.with_columns(mediated=pl.col("direct") + noise[1])
    fitted = fit_twin(table_of(frame, outcomes=["y", "direct", "mediated"]), Recipe({}))
    doubted = [
        "effect_is_noise"
        in [v.name for v in [draft.built() for draft in drafts(fitted, TwinSettings(), {}, [goal])]]
        for goal in ("y", "direct", "mediated")
    ]
    assert doubted == [True, False, False]


def test_context_that_the_calendar_settles_follows_it():
    weekday = (pl.col("day") + pl.col("id")) % 7
    calendar = {"weekend": weekday >= 5, "week": pl.col("day") // 7, "evening": pl.col("slot") == 2}
    frame = World().trial(0).with_columns(**calendar)
    twin = fit_twin(table_of(frame, context=[*calendar, "x"]), Recipe({})).best
    rows = simulate_table(twin, COIN, Plan(200, 42, Y), 0)
    assert (rows["week"] == np.minimum(rows["day"] // 7, 4)).all()
    assert (rows["evening"] == (rows["slot"] == 2)).all()
    weeks = rows["weekend"].reshape(200, 6, 7, 3)
    assert (weeks.sum(axis=2) == 2).all()
    assert (weeks == weeks[:, :1]).all()
    assert len(np.unique(weeks, axis=0)) == 7


def test_targeting_is_not_taken_for_an_effect():
    world = World(people=100, mood_sd=1.0, targeting=1.5).without_effect()
    fits = (Fitter(table_of(world.trial(s)), Recipe({})).fit(outcomes_only=True) for s in range(4))
    parts = [fit.twin.parts["y/amount"] for fit in fits]
    for term, bound in (("action", 0.05), ("action * (load)", 0.12)):
        assert abs(np.mean([part.coefficients[part.terms.index(term)] for part in parts])) < bound


def test_missing_outcomes_are_not_zeros():
    frame = World(level=10.0).trial(0)
    holes = frame.with_columns(y=pl.when(pl.int_range(pl.len()) % 4 > 0).then("y"))
    holes = holes.with_columns(x=pl.when(pl.int_range(pl.len()) % 7 > 0).then("x"))
    whole, holed = (
        fit_twin(table_of(f), Recipe({})).best.parts["y/amount"] for f in (frame, holes)
    )
    assert holed.coefficients[0] == pytest.approx(whole.coefficients[0], abs=0.1)


def test_context_keeps_its_pace():
    rng = np.random.default_rng(0)
    frame = (
        World()
        .trial(0)
        .with_columns(
            age=np.repeat(rng.integers(20, 70, 40), 90),
            rain=np.repeat(rng.random(1200) < 0.3, 3),
            site=4,
        )
    )
    twin = fit_twin(table_of(frame, context=["age", "rain", "site", "x"]), Recipe({})).best
    rows = pl.DataFrame(simulate_table(twin, COIN, PLAN, 0).columns)
    assert rows.select("participant", "age").n_unique() == 200
    assert rows.select("participant", "day", "rain").n_unique() == 200 * 30
    assert rows["age"].mean() == pytest.approx(frame["age"].mean(), abs=6)
    assert rows["rain"].mean() == pytest.approx(0.3, abs=0.05)
    assert (rows["site"] == 4).all()


def test_the_user_can_override_a_family():
    frame = World("count").trial(0)
    assert families(frame)["y"].startswith("count")
    assert families(frame, Recipe({"y": "continuous"}))["y"].startswith("continuous")
    assert families(frame, Recipe({"y": "zero_heavy"}))["y"].startswith("zero-heavy")


@pytest.mark.parametrize(
    ("y", "wanted", "message"),
    [
        (pl.col("y"), "count", "a count model needs whole numbers"),
        (pl.col("y"), "binary", "a binary model needs two values"),
        (pl.col("y"), "zero_heavy", "a zero-heavy model needs zeros"),
        (pl.lit(3), "auto", "it has the same value in every row"),
        (pl.when(~pl.col("treated")).then("y"), "auto", "it is known at .* 0 of them treated"),
    ],
)
def test_a_fit_that_fails_names_the_variable_and_the_cause(y, wanted, message):
    with pytest.raises(jitwin.JitwinError, match=f"cannot fit 'y': {message}"):
        families(World().trial(0).with_columns(y=y), Recipe({"y": wanted}))


def test_a_saved_twin_simulates_the_same(fitted, tmp_path):
    (tmp_path / "twin.json").write_text(twin_to_json(fitted))
    twins = (fitted.best, load_twin(tmp_path / "twin.json").best)
    first, second = (run_trial(twin_for(twin, 1, 0), COIN, PLAN, 0).goal_by_day for twin in twins)
    assert (first == second).all()


def test_a_twin_stored_in_format_1_opens_and_runs_without_data():
    stored = {"twin": {"path": Path(__file__).parent / "stored" / "format_1" / "twin.json"}}
    policies = {"rule": {"use": "rule", "when": "at_home"}, "learner": {"use": "thompson"}}
    settings = stored | {"policies": policies, "trial": {"replicates": 20, "goal": "log1p(steps)"}}
    result = jitwin.run(settings)
    assert result.verdict["least_regret"] == "rule"
    assert result.results["mean"][0] == pytest.approx(3.7, abs=0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a twin"),
        ('{"kind": "jitwin fitted twin", "format": 2}', "Upgrade jitwin"),
        ('{"kind": "jitwin fitted twin", "format": 1, "twin": {}}', "damaged at twin.by_day"),
    ],
)
def test_a_damaged_twin_is_refused(tmp_path, text, message):
    (tmp_path / "twin.json").write_text(text)
    with pytest.raises(jitwin.JitwinError, match=message):
        load_twin(tmp_path / "twin.json")


def test_outputs_hold_no_identifier(tmp_path):
    frame = World(people=8).trial(0).with_columns(id=pl.format("patient-{}", "id"))
    jitwin.fit(study({}), data=frame, out=tmp_path)
    assert len(list(tmp_path.iterdir())) == 3
    assert not any("patient-" in path.read_text("utf-8") for path in tmp_path.iterdir())
