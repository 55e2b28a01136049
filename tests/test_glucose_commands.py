"""`glucose fit` and `glucose advise`, on synthetic people and on the BIG IDEAs data."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tomli_w
from scipy import stats

import jitwin
from conftest import SHARED
from jitwin.analysis.before_after import of_group, of_one_person
from jitwin.models.glucose.priors import wandering
from test_commands import contents, invoke, summary_in, unwrapped

ANSWERS = {"lowest_grams": 20, "usual_grams": 80, "easy_minutes": 15, "hopeless_minutes": 45}
ANSWERS["insulin_or_sulfonylurea"] = False
ADVICE = [(20, 5), (30, 10), (40, 10), (50, 15), (60, 15), (80, 20), *[(45, 10), (50, 15)] * 6]


def write_person(folder, seed, extra_walk=0, baseline_sd=0.3, late_dip=0):
    """Dinners of someone who will not eat under 42 g, and whose walks do little."""
    rng, meals, readings = np.random.default_rng(seed), [], []
    minutes, per_gram = np.arange(-20, 121, 5), rng.normal(0.045, 0.005)
    for day, (at_most, at_least) in enumerate(ADVICE):
        start = np.datetime64("2024-05-01T18:00") + np.timedelta64(day, "D")
        grams, walk = rng.normal([at_most if at_most > 42 else 80, at_least], [4, 1.5]).round()
        walk = max(walk + extra_walk, 0)
        rise = per_gram * grams * np.exp(-((minutes / 19 - 3) ** 2) / 2) * (minutes >= 0)
        rise -= 0.06 * walk * np.exp(-(((minutes - 15) / 6 - 3) ** 2) / 2) * (minutes >= 15)
        rise[4:23] += 0.4 * rng.multivariate_normal(np.zeros(19), wandering())
        meals.append(f"{start},{grams},{walk},{at_most},{at_least}\n")
        glucose = np.maximum(rng.normal(5.6, baseline_sd) + rise - late_dip * (minutes > 95), 2.3)
        readings += [
            f"{start + m},{g:.2f}\n" for m, g in zip(minutes.astype("m8[m]"), glucose, strict=True)
        ]
    folder.mkdir(parents=True)
    (folder / "Zebulon.csv").write_text("time,glucose (mmol/L)\n" + "".join(readings))
    header = "time,carbs,walk_minutes,advised_grams,advised_minutes\n"
    (folder / "meals.csv").write_text(header + "".join(meals))
    return folder


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glucose")
    for seed in range(6):
        write_person(folder / "people" / f"p{seed}", seed)
    (write_person(folder / "people" / "Zebulon Quarmby", 6) / "Zebulon.csv").write_text("1,2\n")
    done = invoke("glucose", "fit", folder / "people", "--out", folder / "fit")
    assert "Quarmby: Zebulon.csv" in unwrapped(done.stdout)
    write_person(folder / "new", 7)
    return folder


def advise(group, files="new", **changes):
    prior = group / "fit" / "prior.json"
    return jitwin.glucose.advise(group / files if files else [], ANSWERS | changes, prior=prior)


def test_a_fit_learns_the_walks_tests_itself_and_stores_no_name(group):
    summary, files = summary_in(group / "fit"), contents(group / "fit")
    assert set(files) == {"prior.json", "study.toml", "report.html", "summary.json"}
    assert not any(b"Zebulon" in content for content in files.values())
    assert summary["parameters"][1]["mean"] == pytest.approx(-0.06, abs=0.03)
    fitted, _, paper, _ = summary["held_out"]
    assert fitted["rmse"] < 0.45
    assert paper["coverage"] < 0.7 < 0.8 < fitted["coverage"]
    grams = next(row for row in summary["before_after"] if row["measure"] == "grams")
    assert grams["low"] < 47.5 - np.mean([80, 80, 80, 50, 60, 80]) < grams["high"]


def test_the_fitted_twin_runs_and_its_verdict_stays_modest(group):
    study, quick = group / "fit" / "study.toml", {"trial.replicates": 4, "twin.screen": False}
    policies = {"none": {"use": "constant", "action": 0}, "any": {"use": "random"}}
    result = jitwin.compare(study, overrides=quick | {"policies": policies})
    assert "no evidence about real people" in result.verdict["text"]
    assert result.results["mean"].is_between(0.4, 0.8).all()
    assert result.differences.filter(policy="any")["mean"].item() > 0.03
    assert "fitted to 108 meals of 6 people" in result.html()


def test_advice_follows_the_data_over_a_wrong_answer(group):
    result = advise(group)
    assert set(result.batch["advised_grams"][1:]) == {50}
    assert result.batch["follows_diet"][-1] > 0.95
    assert result.options.filter(advised_grams=30)["follows_diet"].max() < 0.05
    assert result.batch["low_chance"].max() <= 0.05 < result.options["low_chance"].max()
    assert result.summary["periods"] == ["First batch", "Later advice"]
    assert "not clinically validated" in result.html()
    assert "walking effect" not in unwrapped(result)


def test_advice_keeps_to_limits_and_says_why_there_is_none(group):
    limited = advise(group, limits={"least_grams": 65, "longest_walk": 7}).batch
    assert limited.select("^advised_.*$").unique().rows() == [(70, 5)]
    for changes, reason in [
        ({"limits": {"least_grams": 120}}, "limits rule out"),
        ({"floor": 5.5}, "Nothing within the limits is safe enough"),
    ]:
        result = advise(group, **changes)
        assert result.batch["action"].to_list() == [0] * 6
        assert reason in result.html()


def test_someone_who_may_not_walk_gets_advice_on_carbohydrate_alone(group):
    result = advise(group, limits={"least_grams": 30, "longest_walk": 0})
    assert result.batch["advised_minutes"].to_list() == [0] * 6
    assert result.batch["minutes_high"].max() == 0
    assert "30 to 50 g, no walk" in result.html()


def test_the_screen_heeds_what_a_person_really_does(group, tmp_path):
    def risk_and_result(name, **ways):
        result = advise(group, write_person(tmp_path / name, 7, **ways))
        return result.options.filter(advised_grams=30, advised_minutes=15).row(
            0, named=True
        ), result

    usual, _ = risk_and_result("usual")
    keen, _ = risk_and_result("keen", extra_walk=20)
    assert keen["low_chance"] > 0.1 + usual["low_chance"]
    assert keen["follows_walk"] > 0.5
    idle, _ = risk_and_result("idle", extra_walk=-99)
    assert idle["minutes"] < 4
    _, unsteady = risk_and_result("unsteady", baseline_sd=1.5)
    assert unsteady.options["low_chance"][0] > 0.02 > 0.005 > usual["low_chance"]
    _, late = risk_and_result("late", late_dip=4)
    assert "A clinician should look into that" in late.summary["no_advice_because"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": "iauc"}, "grows as glucose rises"),
        ({"reward": "log(iauc - 1)"}, "not a finite number"),
        ({"walks_at": [85]}, "walks_at"),
    ],
)
def test_settings_that_would_harm_are_refused(group, changes, message):
    with pytest.raises(jitwin.JitwinError, match=message):
        advise(group, **changes)


def test_without_files_the_batch_is_the_default_one_within_the_limits(group):
    result = advise(group, None, limits={"least_grams": 30, "longest_walk": 10}, low_chance=1)
    assert result.batch["advised_grams"].to_list() == [30, 30, 40, 50, 60, 80]
    assert result.batch["advised_minutes"].max() == 10
    assert "walking effect is the group&#39;s prior" in result.html()


def test_insulin_is_refused_until_limits_are_set(group, tmp_path):
    doses = shutil.copytree(group / "new", tmp_path / "doses")
    log = pl.read_csv(doses / "meals.csv").with_columns(insulin=4)
    log.write_csv(doses / "meals.csv")
    for files, changes in [("new", {"insulin_or_sulfonylurea": True}), (doses, {})]:
        with pytest.raises(jitwin.JitwinError, match="outside this model"):
            advise(group, files, **changes)
        limits = {"least_grams": 60, "longest_walk": 5}
        assert "only the clinician's limits" in " ".join(
            advise(group, files, **changes, limits=limits).summary["warnings"]
        )
    with pytest.raises(jitwin.JitwinError, match="insulin_or_sulfonylurea: this key is required"):
        advise(group, insulin_or_sulfonylurea=None)


def test_the_command_writes_advice_and_never_over_other_results(group, tmp_path):
    (tmp_path / "a.toml").write_text(tomli_w.dumps(ANSWERS))
    arguments = ["glucose", "advise", group / "new", "--answers", tmp_path / "a.toml", "--out"]
    assert "No group's prior" in unwrapped(invoke(*arguments, tmp_path, "--set", "batch=3").stdout)
    assert len(summary_in(tmp_path)["batch"]) == 3
    assert not any(b"Zebulon" in content for content in contents(tmp_path).values())
    before = contents(group / "fit")
    assert "is not a summary of jitwin glucose advise" in invoke(*arguments, group / "fit").stderr
    assert contents(group / "fit") == before


def test_a_stored_prior_opens_and_a_damaged_one_is_refused(group, tmp_path):
    stored = Path(__file__).parent / "stored" / "format_1" / "prior.json"
    batch = jitwin.glucose.advise(group / "new", ANSWERS, prior=stored).batch
    assert batch["advised_grams"][-1] == 50
    broken = json.loads(stored.read_text())
    broken["population"]["response"]["sd"][0] = -1
    (tmp_path / "prior.json").write_text(json.dumps(broken))
    with pytest.raises(jitwin.JitwinError, match="damaged"):
        jitwin.glucose.advise([], ANSWERS, prior=tmp_path / "prior.json")


def test_before_and_after_match_scipy():
    before, after = np.random.default_rng(0).normal([[[0]], [[1]]], [[[1]], [[2]]], (2, 6, 5))
    [one] = of_one_person({"x": before[0]}, {"x": np.append(after[0, :3], np.nan)})
    [group] = of_group([({"x": b}, {"x": a}) for b, a in zip(before, after, strict=True)])
    welch = stats.ttest_ind(after[0, :3], before[0], equal_var=False)
    for row, test in [(one, welch), (group, stats.ttest_rel(after.mean(1), before.mean(1)))]:
        assert (row["p"], row["low"], row["high"]) == pytest.approx(
            (test.pvalue, *test.confidence_interval())
        )


def test_big_ideas():
    if not (folder := SHARED / "data" / "big-ideas").exists():
        pytest.skip("the BIG IDEAs data are not in ../shared")
    result = jitwin.glucose.fit(folder, columns="date,time,time_begin,,,,,,total_carb")
    fitted, _, paper, flat = result.held_out.rows(named=True)
    assert (fitted["meals"], round(paper["rmse"], 2), round(flat["rmse"], 2)) == (242, 1.49, 1.36)
    assert fitted["rmse"] <= 1.27
    assert 0.85 <= fitted["coverage"] <= 0.95
    assert "walking effect is the paper's prior" in result.summary["description"]
    left_out = result.people.drop_nulls()
    assert left_out["person"].to_list() == ["007", "013", "015", "016"]
    assert left_out["problem"].str.contains("do not overlap").all()
    with pytest.raises(jitwin.JitwinError, match=r"Food_Log_003\.csv has no header"):
        jitwin.glucose.advise(folder / "003", ANSWERS)
