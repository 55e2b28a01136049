"""Retraces how a pooled learner went through a trial, for the adaptive sandwich."""

import numpy as np

from jitwin.analysis.adaptive import Learning
from jitwin.core.decider import Decider
from jitwin.core.errors import JitwinError
from jitwin.data.table import TrialTable
from jitwin.policies.thompson.policy import Thompson
from jitwin.policies.thompson.pooling import Together

_TOLERANCE = 1e-3
"""A table may have rounded its probabilities."""


def _can_retrace(decider: Decider) -> bool:
    policy = decider.policy
    return (
        isinstance(policy, Thompson)
        and isinstance(policy.pooling, Together)
        and policy.allocation.treatments == 1
        and policy.proxy is None
        and 0 < policy.limits[0] <= policy.limits[1] < 1
    )


def retraced(decider: Decider, table: TrialTable) -> Learning:
    """It refuses a table whose probabilities the learner would not have given."""
    if not _can_retrace(decider):
        raise JitwinError(
            'the adaptive sandwich needs Thompson sampling with pooling = "full", one treatment, '
            "limits inside 0 and 1, and no delayed effect."
        )
    policy, routine, who = decider.policy, decider.routine, table["participant"]
    assert isinstance(policy, Thompson)
    assert isinstance(policy.pooling, Together)
    (note, batch), entry = policy.lessons(table), table.columns.get("entered_on", 0)
    days = entry + table["day"], entry + table.columns.get("arrived_on", table["day"])
    version, learned = (np.array(days, int) // routine.update_every) + np.c_[[0, 1]]

    firsts = np.full(table.participants + 1, np.inf)
    np.minimum.at(firsts, who[batch.used], learned[batch.used])
    version *= version >= np.sort(firsts)[min(policy.pooling.prior_until, table.participants)]
    used = batch.used[:, None]
    never, always = (
        policy.columns(note, np.tile(own, (len(who), 1)), table["action"]) for own in np.eye(2)
    )
    learning = Learning(
        who,
        table.treated,
        version,
        learned,
        np.where(used, batch.columns, 0.0),
        np.where(used, always - never, 0.0),
        np.where(batch.used, batch.reward, 0.0),
        note.features,
        policy.pooling.prior,
        policy.allocation.chance,
    )

    stated, chances = table["probability"], learning.chances()
    decided = (table["available"] == 1) & (table["day"] >= (routine.warm_up_days or 0))
    differs = ~(np.abs(chances - stated) <= _TOLERANCE)
    decided &= ~((stated == routine.fallback_probability) & ~(np.abs(chances - stated) < 1e-12))
    if (wrong := decided & differs).any() or not decided.any():
        row = int(np.argmin(np.where(wrong, entry + table["day"], np.inf)))
        raise JitwinError(
            f"{table.where(row)}: the chance of treatment is {stated[row]:.4f}, and this policy "
            f"would have given {chances[row]:.4f}. It must be written as it ran, with its own "
            "priors, scales and update_every, and the table must hold all that it learned from."
        )
    return learning._replace(version=version * decided)
