import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import jitwin
from jitwin.analysis.design import AnalysisSettings
from jitwin.analysis.effects import analyze
from toys import table_of
from worlds import ROLES, World

BY_DAY = {"controls": ["log(steps_before + 0.5)", "day"], "moderators": ["day"]}


@pytest.mark.parametrize(
    ("method", "key", "changes"),
    [
        ("wcls", "marginal", {}),
        ("wcls", "by_day", BY_DAY),
        ("wcls", "no_controls", {"controls": []}),
        ("wcls", "numerator_half", {"numerator_probability": 0.5}),
        ("wcls", "days_7_to_41", {"keep": "day >= 7"}),
        ("wcls", "raw_steps", {"outcome": "steps", "controls": ["jbsteps30pre"]}),
        ("emee", "any_steps", {"outcome": "steps > 0"}),
        ("emee", "any_steps_by_day", {"outcome": "steps > 0", **BY_DAY}),
        ("emee", "at_least_250", {"outcome": "steps >= 250"}),
    ],
)
def test_heartsteps_matches_mrtanalysis(heartsteps, reference, method, key, changes):
    overrides = {f"analysis.{name}": value for name, value in changes.items()}
    summary = jitwin.analyze(heartsteps, overrides=overrides).summary
    assert summary["analysis"]["method"] == method
    for ours, theirs in zip(summary["effects"], reference[method][key].values(), strict=True):
        expected = [theirs[name] for name in ("estimate", "se_sandwich", "se_small_sample", "p")]
        found = [ours[name] for name in ("estimate", "se_sandwich", "se", "p", "low", "high")]
        assert found == pytest.approx([*expected, *theirs["ci95"]], abs=1e-7)
        assert summary["analysis"]["df"] == theirs["df"]


def test_wcls_matches_statsmodels():
    frame = World(people=15, days=10).trial(1)
    settings = AnalysisSettings(controls=["x"], moderators=["x"], numerator_probability=0.5)
    ours = analyze(table_of(frame), settings).effects
    rows = frame.filter("available")
    x, centred = rows["x"].to_numpy(), rows["treated"].to_numpy() - 0.5
    model = sm.GEE(
        rows["y"].to_numpy(), np.c_[x**0, x, centred, centred * x], rows["id"].to_numpy()
    )
    theirs = model.fit(cov_type="bias_reduced")
    assert [effect.estimate for effect in ours] == pytest.approx(theirs.params[2:])
    assert [effect.se for effect in ours] == pytest.approx(theirs.bse[2:])


@pytest.mark.parametrize("family", ["continuous", "binary"])
def test_intervals_cover_when_treatment_is_aimed_at_good_moments(family):
    world = World(family, people=20, days=10, mood_sd=1.0, targeting=1.5).without_effect()
    effects = [analyze(table_of(world.trial(s)), AnalysisSettings()).effects[0] for s in range(150)]
    assert 0.91 <= np.mean([effect.low <= 0 <= effect.high for effect in effects]) <= 0.99
    naive = world.trial(0).filter("available").group_by("treated").agg(pl.mean("y")).sort("treated")
    assert naive["y"].diff()[1] > 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"controls": ["y > 0"]}, "only known after the decision"),
        ({"controls": ["x", "2 * x"]}, 'the term "2 \\* x" is constant, or repeats'),
        ({"method": "emee"}, "needs an outcome of 0 and 1"),
        ({"outcome": "y > 0 and not action"}, "does not converge"),
        ({"outcome": "log(y)"}, "row \\d+: .* is not a finite number"),
        ({"controls": ["x", "day", "slot"]}, "5 participants are too few"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(jitwin.JitwinError, match=message):
        analyze(table_of(World(people=5).trial(0)), AnalysisSettings(**settings))


def test_decisions_that_were_not_randomized_are_refused():
    warm_up = pl.col("day") == 0
    frame = World().trial(0)
    frame = frame.with_columns(chance=0.5 * ~warm_up, treated=pl.col("treated") & ~warm_up)
    with pytest.raises(jitwin.JitwinError, match="was not randomized"):
        analyze(table_of(frame), AnalysisSettings())
    kept = analyze(table_of(frame), AnalysisSettings(keep="0 < probability < 1"))
    assert kept.decisions == len(frame.filter("available", ~warm_up))


@pytest.mark.parametrize("control", ["y", "doubled", "raw", "treated"])
def test_hindsight_is_refused_under_any_name(control):
    data = ROLES | {"derive": {"y": "raw + 1", "doubled": "2 * y"}}
    frame = World().trial(0).rename({"y": "raw"})
    with pytest.raises(jitwin.JitwinError, match="only known after the decision"):
        jitwin.analyze({"data": data, "analysis": {"controls": [control]}}, data=frame)
