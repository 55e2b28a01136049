"""The glucose mathematics against published values, brute force, NUTS and known parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import nuts
from jitwin.models.glucose.behaviour import Habits
from jitwin.models.glucose.belief import Belief
from jitwin.models.glucose.curve import TIMES, Curve
from jitwin.models.glucose.group import fit_group
from jitwin.models.glucose.observed import Observed
from jitwin.models.glucose.priors import PAPER_MEAN, PAPER_SD, papers_response, real_response
from jitwin.models.glucose.programme import LUCK, Luck
from jitwin.models.glucose.response import Body, Occasion
from jitwin.models.glucose.screen import risk_by_action, risk_by_amount
from jitwin.models.glucose.settings import ProgrammeSettings
from jitwin.models.grid import posterior_grid

PAPER = ProgrammeSettings().programme(papers_response())
TYPICAL = Body(*np.array([*PAPER_MEAN, 0.5, 5.5]))


def belief_of(meals, programme=PAPER):
    evidence = programme.evidence(meals, np.ones(len(meals["grams"]), bool))
    return Belief.of(programme, programme.habit_prior(meals["answers"]), evidence)


def moments(weights, values):
    mean = np.sum(weights * values) / weights.sum()
    return mean, np.sqrt(np.sum(weights * (values - mean) ** 2) / weights.sum())


@pytest.mark.parametrize(
    ("grams", "minutes", "changes", "area", "reward"),
    [
        (60.5, 14.0, {}, 1.742, 0.779),
        (39.1, 18.8, {}, 1.051, 0.875),
        (60.5, 14.0, {"walks_at": [0]}, 1.995, 0.732),
        (39.1, 18.8, {"signed_area": True}, 0.675, 0.911),
    ],
)
def test_rewards_at_the_pilots_averages(grams, minutes, changes, area, reward):
    programme = ProgrammeSettings(**changes).programme(papers_response())
    habits, still = Habits(*np.array([0, 200, 90, 100.0])), Luck.of(np.zeros(LUCK))
    meal = programme.meal(habits, TYPICAL, np.array([grams, minutes]), still)
    scores = programme.scoring(5.5, meal.rise)
    assert scores["iauc"] == pytest.approx(area, abs=3e-3)
    assert scores["glucose_reward"] == pytest.approx(reward, abs=1e-3)


def test_time_in_range_is_a_share_of_the_window():
    rise = np.where(TIMES > 42, 3.0, 0.0)
    assert PAPER.scoring(5.5, Curve(rise))["time_in_range"] == pytest.approx(42.5 / 90)


@given(st.floats(0.05, 0.95), st.floats(-5, -1.5), st.floats(-0.9, 0.9))
def test_a_grid_finds_any_narrow_normal(centre, log_sd, correlation):
    mean, sds = np.array([centre, 0.5]), np.array([np.exp(log_sd) * 0.05, 0.01])
    covariance = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    normal = stats.multivariate_normal(mean, covariance)

    def density(*nodes):
        return normal.logpdf(np.stack(np.broadcast_arrays(*nodes), axis=-1))

    grid = posterior_grid(density, np.zeros(2), np.ones(2), (16, 16))
    found = np.array([grid.moments(nodes) for nodes in grid.nodes]).T
    assert max(nuts.gaps(found, np.array([mean, sds]))) < 0.1
    assert grid.log_evidence == pytest.approx(0, abs=0.15)


def test_the_compiled_glucose_posterior_matches_nuts():
    for user in (0, 4, 9):
        meals = nuts.meals_of(user, 6, user)
        means, sds = nuts.gaps(nuts.grid(nuts.glucose)(meals), nuts.sampler(nuts.glucose)(meals))
        assert means < 0.1
        assert sds < 0.1


@settings(max_examples=12)
@given(st.integers(0, 9), st.sampled_from([1, 6, 60]), st.integers(0, 1000))
def test_adherence_posteriors_match_enumeration(user, count, seed):
    rng = np.random.default_rng(seed)
    meals = {"advised_grams": 10.0 * rng.integers(1, 11, count)}
    meals["advised_minutes"] = 5.0 * rng.integers(1, 7, count)
    truth = Habits(*np.array(nuts.TEN_USERS[user][:4], float))
    meals["grams"] = PAPER.behaviour.eaten(truth, meals["advised_grams"], rng.normal(size=count))
    meals["minutes"] = PAPER.behaviour.walked(
        truth, meals["advised_minutes"], rng.normal(size=count)
    )
    meals |= {"baseline": np.zeros(count), "slope": np.zeros(count), "rise": np.zeros((count, 19))}
    meals["answers"] = np.abs(rng.normal(truth, 2 * nuts.ANSWER_SD))
    belief = belief_of(meals)

    def enumerated(grid, first, second, pair, amounts, advised, model):
        answers, sds = meals["answers"][pair], nuts.ANSWER_SD[pair]
        total = -(((first - answers[0]) / sds[0]) ** 2 + ((second - answers[1]) / sds[1]) ** 2) / 2
        for amount, advice in zip(amounts, advised, strict=True):
            mean, sd = model(advice, first, second)
            seen = -np.log(sd) - ((amount - mean) / sd) ** 2 / 2
            total = total + (seen if amount else special.log_ndtr(-mean / sd))
        weights = np.exp(total - np.nanmax(total))
        dense = np.array([moments(np.nan_to_num(weights), v) for v in (first, second)]).T
        return max(nuts.gaps(np.array([grid.moments(nodes) for nodes in grid.nodes]).T, dense))

    def eating(advice, lowest, usual):
        easy = advice >= lowest
        return np.where(easy, np.minimum(advice, usual), usual), np.where(easy, 5, 15)

    def walking(advice, easy, limit):
        falling = np.maximum(easy * (limit - advice) / (limit - easy), 0)
        sd = np.where(limit > easy, np.where(advice <= easy, 2, 4), np.nan)
        return np.where(advice <= easy, advice, falling), sd

    grams = np.ix_(np.arange(0.5, 170), np.arange(0.25, 190, 0.5))
    minutes = np.ix_(np.arange(0.125, 70, 0.25), np.arange(0.25, 170, 0.5))
    diet = meals["grams"], meals["advised_grams"], eating
    walks = meals["minutes"], meals["advised_minutes"], walking
    assert enumerated(belief.diet, *grams, slice(2), *diet) < 0.1
    assert enumerated(belief.walks, *minutes, slice(2, 4), *walks) < 0.1


def test_one_skipped_walk_does_not_end_walking():
    meals = nuts.meals_of(7, 8, 0) | {"advised_minutes": np.full(8, 10.0)}
    meals |= {"minutes": np.array([10, 11, 9, 10, 12, 10, 9, 0.0]), "answers": [30, 90, 20, 50]}
    meals["answers"] = np.array(meals["answers"], float)
    forgiving = PAPER.replace(behaviour=PAPER.behaviour.replace(skipping=0.05))
    assert belief_of(meals, forgiving).mean()[0].easy_minutes > 19
    assert belief_of(meals).mean()[0].easy_minutes < 12


def person(rng, response, body, count, walks=True):
    """Synthetic meals with two intakes and two walks each, at any minute."""
    grams, minutes, rows = np.zeros((count, 91)), np.zeros((count, 91)), np.arange(count)
    grams[:, 0] = rng.uniform(10, 100, count)
    grams[rows, rng.integers(5, 60, count)] = rng.uniform(0, 30, count)
    for _ in range(2 * walks):
        minutes[rows, rng.integers(5, 60, count)] += rng.uniform(0, 15, count)
    since = TIMES - np.arange(91)[:, None]

    def bells(width):
        return np.exp(-((since - 3 * width) ** 2) / (2 * width**2)) * (since >= 0)

    rise = body[0] * grams @ bells(body[2]) + body[1] * minutes @ bells(body[3])
    rise += body[4] * rng.normal(size=(count, 19)) @ response.residual_root
    occasion = Occasion(
        rng.normal(6, 0.7, count), rng.normal(size=count), rng.uniform(0, 24, count)
    )
    return Observed.of(
        grams, minutes, occasion, rise - 0.3 * (occasion.baseline[:, None] - 6) * ~np.bool_(walks)
    )


@pytest.mark.parametrize("response", [papers_response(), real_response()], ids=["white", "smooth"])
def test_intervals_cover_with_several_intakes_and_walks(response):
    rng, scores = np.random.default_rng(0), []
    for _ in range(100):
        truth = np.append(rng.normal(PAPER_MEAN, PAPER_SD), 1.0)
        posterior = person(rng, response, truth, 12).posterior(response)
        scores.append((np.array(posterior.mean()[:4]) - truth[:4]) / posterior.sd()[:4])
    assert np.abs(np.mean(scores, axis=0)).max() < 0.35
    assert np.abs(np.std(scores, axis=0) - 1).max() < 0.25


def test_a_group_fit_recovers_its_population():
    rng, mean, sd = np.random.default_rng(1), [0.03, -0.07, 15, 6.2], [0.008, 0.02, 1.5, 0.3]
    bodies = np.c_[rng.normal(mean, sd, (40, 4)), np.full(40, 0.6)]
    fitted = fit_group([person(rng, real_response(), body, 30) for body in bodies])
    assert fitted.response.mean[:3] == pytest.approx(bodies.mean(axis=0)[:3], rel=0.12)
    assert fitted.response.sd[0] == pytest.approx(0.008, rel=0.3)
    assert fitted.response.noise_scale == pytest.approx(0.6, rel=0.1)
    assert fitted.response.saturation <= 1 / 400


def test_without_walks_their_effect_stays_the_prior_and_terms_are_found():
    rng, body = np.random.default_rng(2), [0.03, 0, 18, 6, 0.5]
    fitted = fit_group([person(rng, real_response(), body, 30, walks=False) for _ in range(8)])
    assert fitted.response.mean[1::2] == pytest.approx(PAPER_MEAN[1::2], rel=1e-3)
    assert fitted.response.sd[1::2] == pytest.approx(PAPER_SD[1::2], rel=1e-2)
    assert "the walking effect is the paper's prior" in fitted.describe()
    assert fitted.response.weights[1].mean() == pytest.approx(-0.3, abs=0.1)


@pytest.mark.parametrize("response", [papers_response(), real_response()], ids=["sensor", "real"])
def test_the_screen_gives_the_chance_that_simulation_finds(response):
    programme, rng, count = PAPER.replace(response=response), np.random.default_rng(0), 20_000
    posterior = belief_of(nuts.meals_of(0, 6, 0), programme).body
    risk = risk_by_action(programme, risk_by_amount(programme, posterior, 3.9), 62.0, 0.01)
    body = posterior.draw(rng.random((3, count)), rng.normal(size=(3, count)))
    body = body._replace(noise_sd=body.noise_sd * (not response.residual_is_sensor))
    willing, luck = Habits(*np.array([0, 60, 90, 100.0])), Luck.of(rng.normal(size=(count, LUCK)))
    for action in (1, 9, 21, 28, 60):
        meal = programme.meal(willing, body, programme.menu.advice[:, action], luck)
        lows = meal.occasion.baseline + meal.rise.values().min(axis=-1) < 3.9
        assert risk[action] == pytest.approx(lows.mean(), abs=0.025)
    assert risk[1:].min() < 0.3 < 0.7 < risk.max()
