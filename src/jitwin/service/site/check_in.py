"""The lifestyle recommender's daily check-in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jitwin.service import decisions, reports
from jitwin.service.database import from_json
from jitwin.service.messages import Ask, Report
from jitwin.service.site.chart import chart
from jitwin.service.site.diary import Diary, Entry
from jitwin.service.trial import Trial
from jitwin.twins.lifestyle import names
from jitwin.twins.lifestyle.intake import BOUNDS, LifestyleIntake
from jitwin.twins.lifestyle.twin import AT_FIRST, FOLLOWING, following_after

FOLLOWED = "followed"
_DAILY = {
    "sleep": "Sleep last night, in hours",
    "activity": "Physical activity, in minutes",
    "diet": "Fruit and vegetables, in grams",
    "abstinence": "Did you stay off tobacco and alcohol?",
    "stress": "Stress, from 0 to 10",
    "water": "Water, in glasses",
    "mindfulness": "Meditation, in minutes",
    "screen": "Leisure screen time, in hours",
    "social": "Time with others, in minutes",
    "eco_anxiety": "Worry about the climate, from 0 to 10",
    "air": "Air quality index",
    "noise": "Noise, in decibels",
    "light": "Light at night, in lux",
    "heatwave": "Is there a heatwave?",
    "flood": "Is there a flood?",
}
_ADVICE = (
    *("Go to bed early", "Walk for 30 minutes", "Eat 400 g of fruit and vegetables"),
    *("Stay off tobacco and alcohol", "Meditate for 10 minutes", "Drink 8 glasses of water"),
    *("Take 30 minutes away from screens", "Spend 15 minutes with someone"),
)
_TARGETS = (
    *("Sleep", "Activity", "Fruit and vegetables", "No tobacco or alcohol", "Calm", "Water"),
    *("Screen time", "Company"),
)
"""Each piece of advice aims at the target in its place."""


def shown(trial: Trial, diary: Diary) -> dict[str, Any]:
    yesterday, entry = diary.entries.get(diary.day - 1), diary.entries.get(diary.day)
    baseline = from_json(diary.person.baseline)
    questions = [
        {"name": name, "label": label, "is_binary": name in names.BINARY, "bounds": BOUNDS[name]}
        for name, label in _DAILY.items()
        if baseline.get(name) is None
    ]
    if yesterday and (action := yesterday.answer.action) is not None:
        label = f"Did you follow yesterday's advice ({_ADVICE[action].lower()})?"
        questions.insert(0, {"name": FOLLOWED, "label": label, "is_binary": True})
    days = list(range(max(min(diary.entries, default=0), diary.day - 27), diary.day + 1))
    shares = [_share_met(diary.entries.get(day)) for day in days]
    trend = chart(np.add(days, 1), shares, span=(0, 100))
    page = {"questions": questions, "trend": trend, "change": _change(shares)}
    return page | (_advice(trial, entry) if entry else {})


def submit(trial: Trial, diary: Diary, form: Mapping[str, float | None], by: str) -> None:
    """Today's answers are also what came of yesterday's advice."""
    identifier, baseline = diary.person.identifier, from_json(diary.person.baseline)
    context: dict[str, Any] = {
        name: form.get(name) for name in _DAILY if baseline.get(name) is None
    }
    followed = {day: entry.outcomes.get("adhered") for day, entry in diary.entries.items()}
    yesterday, following = diary.day - 1, np.full(2, AT_FIRST)
    for day, value in sorted((followed | {yesterday: form.get(FOLLOWED)}).items()):
        if value is not None and day in diary.entries and day < diary.day:
            following = following_after(following, min(max(value, 0), 1), day)
    context |= dict(zip(FOLLOWING, following.tolist(), strict=True))
    decisions.decide(trial, identifier, Ask(at=diary.now, context=context))
    if yesterday in diary.entries:
        outcomes = {name: (baseline | context)[name] for name in names.BEHAVIOURS}
        report = Report(outcomes=outcomes | {"adhered": form.get(FOLLOWED)}, context_after=context)
        reports.report(trial, identifier, yesterday, 0, report, by)


def _advice(trial: Trial, entry: Entry) -> dict[str, Any]:
    intake, action = trial.bundle.intake, entry.answer.action
    assert isinstance(intake, LifestyleIntake)
    met = [entry.context.get(bit) for bit in names.BITS]
    rules = [str(rule).replace("<=", "≤").replace(">=", "≥") for rule in intake.scoring.conditions]
    targets = [
        {"name": name, "rule": rule.replace("abstinence == 1", "none"), "met": own}
        for name, rule, own in zip(_TARGETS, rules, met, strict=False)
    ]
    if action is None:
        return {"targets": targets}
    state = {
        1.0: "which you met, and this helps to keep",
        0.0: "which you missed",
        None: "which you left blank",
    }
    reason = f"It aims at the target “{_TARGETS[action]}”, {state[met[action]]}."
    is_ranked = entry.answer.reason == "policy"
    if entry.answer.status == "changed":
        reason += " A clinician chose it."
    elif entry.answer.reason == "missing_context":
        reason += " Some answers are missing, so it was picked at random from the safe choices."
    elif is_ranked and action == entry.ranking[0]:
        reason += " For a day like yours, the recommender ranks it first."
    else:
        reason += " It was picked at random, which helps the study learn what works."
    ranking = [_ADVICE[own] for own in entry.ranking] if is_ranked else []
    return {"targets": targets, "advice": _ADVICE[action], "reason": reason, "ranking": ranking}


def _share_met(entry: Entry | None) -> float:
    """In percent of all targets, so that a blank never counts as one that was met."""
    known = [entry.context[bit] for bit in names.BITS if bit in entry.context] if entry else []
    return 100 * sum(known) / len(names.BITS) if known else np.nan


def _change(shares: list[float]) -> str:
    weeks = [[share for share in week if share == share] for week in (shares[-7:], shares[-14:-7])]
    if not all(weeks):
        return ""
    this, last = map(np.mean, weeks)
    return f"You met {this:.0f}% of the targets in the last seven days, and {last:.0f}% before."
