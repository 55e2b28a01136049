"""Turns the scores of simulated trials into paired comparisons."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from jitwin.core.contracts import Policy
from jitwin.evaluation.scores import METRICS, Scores
from jitwin.evaluation.uncertainty import estimate
from jitwin.evaluation.unpaired import unpaired_tests
from jitwin.evaluation.verdict import judge, standings
from jitwin.policies.two_stage import TwoStage
from jitwin.twins.base import BASE, Variant


def compare(
    scores: Mapping[str, Scores],
    policies: Sequence[str],
    variants: Sequence[Variant],
    margin: float,
    yardsticks: Collection[str] = (),
    simulator: bool = False,
) -> dict[str, Any]:
    """The parts of the summary that `compare` writes.

    `yardsticks` cannot be deployed, so they count for regret and never for the verdict. A
    `simulator` rests on assumptions, even where some of its numbers were fitted.
    """
    rivals = [policy for policy in policies if policy not in yardsticks]
    racing = [policies.index(policy) for policy in rivals]
    uncertain, deciding = variants[0].twin.is_uncertain, [v.name for v in variants if v.decides]
    results, differences, table, races = [], [], {}, {}
    for variant, (metrics, *_) in scores.items():
        goals = metrics[..., METRICS.index("mean")]
        table[variant] = standing = standings(goals, margin, uncertain)
        races[variant] = race = (
            standings(goals[:, racing], margin, uncertain) if yardsticks else standing
        )
        chances = dict(
            zip(rivals, zip(race.chance_best, race.chance_wins, strict=True), strict=True)
        )
        for index, policy in enumerate(policies):
            results.append(
                {"variant": variant, "policy": policy}
                | asdict(estimate(goals[:, index], uncertain))
                | {name: float(metrics[:, index, i].mean()) for i, name in enumerate(METRICS) if i}
                | {
                    "chance_best": float(chances[policy][0]) if policy in chances else None,
                    "chance_wins": float(chances[policy][1]) if policy in chances else None,
                    "regret": float(standing.regret[index]),
                    "expected_regret": float(standing.expected_regret[index]),
                }
            )
        for first, second in itertools.permutations(range(len(policies)), 2):
            paired = goals[:, first] - goals[:, second]
            differences.append(
                {"variant": variant, "policy": policies[first], "versus": policies[second]}
                | asdict(estimate(paired, uncertain))
                | {"ahead_in_one_trial": float(np.mean(paired > 0))}
            )

    regrets = np.array([standing.regret for standing in table.values()])
    verdict = judge(
        {name: races[name] for name in deciding}, rivals, margin, uncertain and not simulator
    )
    return {
        "results": results,
        "differences": differences,
        "worst_regret": [
            {"policy": policy, "regret": float(own.max()), "variant": list(table)[own.argmax()]}
            for policy, own in zip(policies, regrets.T, strict=True)
        ],
        "gain_by_day": {
            variant: dict(zip(policies, score.gain_by_day.tolist(), strict=True))
            for variant, score in scores.items()
        },
        "verdict": asdict(verdict),
    }


def further_measures(
    scores: Mapping[str, Scores], policies: Sequence[str], tracked: Sequence[str], participants: int
) -> dict[str, Any]:
    """What papers on a built-in twin report. `participants` is the size of the base's trials."""
    parts: dict[str, Any] = {"tracked": [], "by_week": [], "seconds": []}
    for variant, own in scores.items():
        replicates, (means, squares) = len(own.metrics), own.by_week
        sds = np.sqrt(np.maximum(squares - means**2, 0) * replicates / (replicates - 1))
        for index, policy in enumerate(policies):
            row = {"variant": variant, "policy": policy}
            parts["tracked"].append(
                row | {"means": dict(zip(tracked, own.tracked[index], strict=True))}
            )
            parts["by_week"].append(row | {"mean": list(means[index]), "sd": list(sds[index])})
            parts["seconds"].append(row | {"seconds": own.seconds[index]})
    means, sds = (scores[BASE].metrics[..., METRICS.index(n)] for n in ("mean", "participant_sd"))
    return parts | {"unpaired": unpaired_tests(means, sds, participants, policies)}


def learning_curves(
    scores: Scores, policies: Mapping[str, Policy], estimable: Sequence[str]
) -> list[dict[str, Any]]:
    """Each policy's summed goal and its estimates' errors, by day."""
    return [
        {
            "policy": name,
            "has_priors": policy.has_priors if isinstance(policy, TwoStage) else None,
            "summed_goal": list(goals.cumsum()),
            "errors": {
                truth.removeprefix("true_"): list(own)
                for truth, own in zip(estimable, errors.T, strict=True)
                if not np.isnan(own).all()
            },
        }
        for (name, policy), goals, errors in zip(
            policies.items(), scores.goal_by_day, scores.errors_by_day, strict=True
        )
    ]
