"""The examples of `jitwin demo serve`."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from jitwin.core.errors import JitwinError, suggest
from jitwin.service import access, decisions
from jitwin.service.messages import Ask
from jitwin.service.trial import Refusal, Trial
from jitwin.study.demo import write_demo

FILLED_DAYS = 21
_EXAMPLES = {
    "lifestyle": (
        "recommender",
        ["policies.recommender.pretrain_steps=3000", "twin.ablations=false"],
    ),
    "glucose": ("default", []),
    "walking": ("pooled", []),
}
EXAMPLES = tuple(_EXAMPLES)
_TRIAL = [
    "trial.participants=12",
    "trial.days=56",
    "conditions.missing=0.05",
    "conditions.late=0.1",
]


def example_study(
    example: str, folder: Path, overrides: Sequence[str]
) -> tuple[Path, str, list[str]]:
    """The study's file, its policy, and what makes it small."""
    if example not in _EXAMPLES:
        raise JitwinError(f"there is no example '{example}'. {suggest(example, _EXAMPLES)}")
    policy, changes = _EXAMPLES[example]
    return write_demo(example, folder), policy, [*_TRIAL, *changes, *overrides]


def open_today(trial: Trial) -> dict[str, str]:
    """New tokens, and for glucose some advice to review."""
    for who in range(1, 4) if trial.bundle.review else ():
        with suppress(Refusal):  # They may have left, or have today's advice already.
            decisions.decide(trial, f"rehearsal-{who}", Ask(at=datetime.datetime.now(datetime.UTC)))
    tokens = {role: access.staff_token(trial, role, "") for role in get_args(access.Staff)}
    return tokens | {"a participant": access.participant_token(trial, "rehearsal-0", "the demo")}
