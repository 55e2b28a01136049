"""Users' own twins and policies. The good ones are the manual's."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest

import jitwin
from jitwin.custom import Layout, PlainPolicy, Policy, Situation, Step, Stream
from jitwin.evaluation.checker import check_policy, check_twin
from toys import Linear

PAGE = (Path(__file__).parents[1] / "docs" / "custom.md").read_text("utf-8")
POLICY, PLAIN, TWIN, _ = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)
[STUDY] = re.findall("```toml\n(.*?)```", PAGE, re.DOTALL)
SMALL = {"participants": 20, "days": 15, "replicates": 4}
MESS = {"entry_size": 5, "entry_every": 4, "update_every": 2, "late": 0.3, "missing": 0.1}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "mine.py").write_text(POLICY + PLAIN + TWIN)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_the_manuals_examples_are_short_and_run(study):
    assert len(POLICY.splitlines()) < 25
    assert len(TWIN.splitlines()) < 40
    never = {"policies.never": {"use": "constant", "action": 0}}
    result = jitwin.run(study, overrides={"trial.replicates": 6} | never, out=study.parent / "out")
    means = {(row["variant"], row["policy"]): row["mean"] for row in result.summary["results"]}
    assert result.verdict["winner"] == "regress"
    gains = [means[variant, "regress"] - means[variant, "never"] for variant in ("base", "weak")]
    assert gains[0] > max(gains[1], 0.01)
    assert "Mostly takes the action" in (study.parent / "out" / "report.html").read_text("utf-8")


class PlainGreedy(PlainPolicy):
    def __init__(self, epsilon):
        self.epsilon, self.totals, self.counts = epsilon, np.zeros(2), np.ones(2)

    def decide(self, now):
        best = np.argmax(self.totals / self.counts)
        return np.full(len(now["day"]), (1 - self.epsilon) * best + self.epsilon / 2)

    def learn(self, rows):
        known = ~np.isnan(rows["steps"])
        self.totals += np.bincount(rows["action"][known], rows["steps"][known], 2)
        self.counts += np.bincount(rows["action"][known], minlength=2)
        return self


def test_a_plain_policy_meets_the_same_luck_and_conditions(study):
    changes = {"trial": SMALL, "conditions": MESS, "policies.plain": PlainGreedy(0.3)}
    compiled, plain = (jitwin.simulate(study, p, overrides=changes) for p in ("greedy", "plain"))
    assert compiled["probability_1"].round(2).n_unique() == 3
    assert np.allclose(compiled.to_numpy(), plain.to_numpy(), atol=1e-6, equal_nan=True)


def test_a_changed_file_or_global_value_is_never_stale(study):
    def chance(source, policy="greedy"):
        rows = jitwin.simulate(source, policy, overrides={"trial": SMALL}, workers=1)
        return rows.filter(day=0, available=1)["probability_1"][0]

    assert chance(study) == pytest.approx(0.15)
    mine = study.with_name("mine.py")
    mine.write_text(mine.read_text().replace("jnp.argmax(", "1 - jnp.argmax("))
    assert chance(study) == pytest.approx(0.85)

    knob = [0.25]

    class Reads(Policy):
        def decide(self, shared, personal, situation, allowed, noise):
            return [1 - knob[0], knob[0]], ()

    given = {"twin": {"use": f"{mine}:Tiring"}, "policies": {"reads": Reads()}}
    assert chance(given, "reads") == 0.25
    knob[0] = 0.75
    assert chance(given, "reads") == 0.75


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Greedy", "class Greed", "mine.py has no 'Greedy'. Did you mean 'Greed'"),
        ("epsilon: float", "epsilons: float", "greedy: unknown key 'epsilon'. Did you mean"),
        ("import numpy", "import numpie", "ModuleNotFoundError at line 22"),
        ("Greedy(Policy)", "Greedy", "should subclass Policy"),
        ('now["rested"]', 'now["rest"]', "policies.regress: KeyError at line 32: 'rest'"),
        ("np.where(gain > 0, 0.8, 0.2)", "np.ones((2, 3))", "It returned (2, 3)"),
        ("jnp.where(known, steps, 0)", "steps", "learn(): rows that have not arrived"),
        ('noise["steps"]', 'noise["step"]', "twin: step(): KeyError at line 60"),
    ],
)
def test_mistakes_in_a_file_are_named_with_their_line(study, old, new, message):
    mine = study.with_name("mine.py")
    mine.write_text(mine.read_text().replace(old, new))
    with pytest.raises(jitwin.JitwinError, match=re.escape(message)):
        jitwin.simulate(study, "regress" if "regress" in message or "(2" in message else "greedy")


def broken(base, **members):
    return type(base)("Broken", (base,), members)()


class Coin(Policy):
    def decide(self, shared, personal, situation, allowed, noise):
        return jnp.full(2, 0.5), ()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"decide": lambda s, a, b, c, *_: ([1, 0] if c.available else [0, 1], ())}, "jnp.where"),
        ({"decide": lambda *_: (jnp.ones(3) / 3, ())}, "each of the 2 actions"),
        ({"decide": lambda *_: jnp.ones(2) / 2}, "two things"),
        ({"decide": lambda *_: (np.random.default_rng().dirichlet([1, 1]), ())}, "Stream"),
        ({"decide": lambda s, a, b, c, *_: (np.array([c.context["x"], 0]), ())}, "jax.numpy"),
        ({"enrol": lambda *_: 0, "observe": lambda s, own, *_: own + 0.5}, "start as 0.0"),
        ({"observe": lambda s, *_: setattr(s, "limits", 0)}, "cannot change itself"),
        ({"__annotations__": {"name": str}, "name": "x"}, "static"),
        (
            {
                "start": lambda *_: 0.0,
                "learn": lambda s, a, b, r, k: (a + r.step.outcomes["y"].mean(), b),
            },
            "have not arrived",
        ),
    ],
)
def test_the_checker_explains_a_broken_policy(members, message):
    check_policy(Coin(), Linear.layout)
    with pytest.raises(jitwin.JitwinError, match=message):
        check_policy(broken(Coin, **members), Linear.layout)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"layout": Layout(2, ("x",), "y")}, "tuples"),
        ({"layout": Layout(2, ("x",), ("day",))}, "trial table's own"),
        ({"layout": Layout(2, ("z",), ("y",))}, "show.*context should be"),
        ({"person_noise": (Stream("person", "gamma"),)}, "noise is declared"),
        ({"show": lambda s, a, c, n: (a, Situation(c, {"x": n["normal"]}, True))}, "one number"),
        ({"step": lambda s, a, b, c, n: (a[0], Step({"y": 0.0}, c, None))}, "keep its shape"),
        ({"step": lambda s, a, b, c, n: (a, {"y": 0.0})}, "a Step"),
    ],
)
def test_the_checker_explains_a_broken_twin(members, message):
    with pytest.raises(jitwin.JitwinError, match=message):
        check_twin(broken(Linear, **members))


def test_a_policy_that_reads_what_nobody_could_report_is_flagged():
    class Cheats(Policy):
        def decide(self, shared, personal, situation, allowed, noise):
            return jnp.eye(4)[2 + jnp.int32(situation.context["context"])], ()

    checked = jitwin.check({"twin": {"use": "stepcount"}, "policies": {"cheats": Cheats}})
    assert "reads the true context" in checked.summary["trial"]["policies"][0]["advantages"][0]


def test_tune_searches_a_users_settings(study):
    changes = {"trial": SMALL, "tune.policies.greedy.epsilon": [0.1, 0.9], "tune.replicates": 2}
    tried = pl.DataFrame(jitwin.tune(study, overrides=changes).tuning["greedy"]["tried"])
    assert tried["mean"].n_unique() == 3
