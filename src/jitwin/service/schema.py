"""The log's tables. A change here needs a migration.

Times are seconds since 1970, and dates are ordinals. `decisions`, `reports` and `marks` are the
truth. The policy's states can be rebuilt from them.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Boolean, Double, Integer, LargeBinary, Table, Text

metadata = sa.MetaData()


def _column(
    name: str, kind: Any, *more: Any, empty: bool = False, **options: Any
) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, nullable=empty, **options)


def _key(name: str, *more: Any) -> sa.Column[Any]:
    return _column(name, Integer, *more, primary_key=True, autoincrement=False)


def _participant() -> sa.ForeignKey:
    return sa.ForeignKey("participants.number", ondelete="CASCADE")


trial = Table(
    "trial",
    metadata,
    _key("only"),
    _column("policy", Text, doc="A digest of the export."),
    _column("secret", Text, doc="All the trial's luck comes from it."),
    _column("is_rehearsal", Boolean),
    _column("clock", Double, empty=True, doc="A rehearsal's time."),
    _column("first_date", Integer, empty=True),
    _column("enrolled", Integer),
    _column("erasures", Integer),
    _column("all_paused", Boolean),
    _column("version", Integer),
    _column("current", Integer, doc="The update that decides now."),
)

participants = Table(
    "participants",
    metadata,
    _key("number"),
    _column("identifier", Text, unique=True),
    _column("enrolment", Text, doc="The request, to know it again."),
    _column("time_zone", Text),
    _column("start", Integer),
    _column("baseline", Text),
    _column("limits", Text),
    _column("paused", Boolean),
    _column("withdrawn", Boolean),
    _column("decided", Integer, doc="How many decisions they have had."),
    _column("reported", Integer, doc="How many reports."),
    _column("last_time", Integer),
    _column("state", LargeBinary, empty=True, doc="After their last decision."),
    _column("state_of", Integer, empty=True, doc="The update that it goes back to."),
)

decisions = Table(
    "decisions",
    metadata,
    _key("participant", _participant()),
    _key("time"),
    _column("number", Integer, doc="Its place among the person's own."),
    _column("at", Double),
    _column("request", Text),
    _column("inputs", Text),
    _column("version", Integer),
    _column("draw", Double, doc="From the secret, the participant's number and the time."),
    _column("probabilities", Text),
    _column("action", Integer, doc="As drawn."),
    _column("eligible", Boolean),
    _column("reason", Text),
    _column("ranking", Text, doc="The allowed actions, the best first."),
    _column("note", LargeBinary),
    # The rest only repeats the above and the reports, for quick answers.
    _column("status", Text),
    _column("delivered", Integer, empty=True),
    _column("chance", Double, doc="Of treatment."),
    _column("goal", Double, empty=True),
    sa.Index("decisions_in_order", "participant", "number", unique=True),
    sa.Index(
        "decisions_pending",
        "at",
        sqlite_where=sa.text("status = 'pending'"),
        postgresql_where=sa.text("status = 'pending'"),
    ),
)

reports = Table(
    "reports",
    metadata,
    _key("participant", _participant()),
    _key("number"),
    _column("decision", Integer, doc="Its number."),
    _column("at", Double),
    _column("by", Text),
    _column("facts", Text, doc="All that is known so far of what followed the decision."),
    sa.Index("reports_of_decision", "participant", "decision"),
)

updates = Table(
    "updates",
    metadata,
    _column("id", Integer, primary_key=True),
    _column("version", Integer, empty=True, unique=True, doc="Empty until it is published."),
    _column("at", Double),
    _column("night", Integer, empty=True, doc="Of the trial, if the policy learned."),
    _column("rebuilt", Boolean),
    _column("erasures", Integer),
    _column("rests_on_erased", Boolean),
    _column("shared", LargeBinary, empty=True),
    sqlite_autoincrement=True,
)


def _progress(name: str, *more: sa.Column[Any]) -> Table:
    """How far an update took each person: a date, and counts of their decisions and reports."""
    counts = ("closed", "observed", "received", "learned", "reports")
    columns = [_column(count, Integer) for count in counts]
    owner = _key("update", sa.ForeignKey("updates.id", ondelete="CASCADE"))
    index = sa.Index(f"{name}_of_participant", "participant")
    return Table(name, metadata, owner, _key("participant", _participant()), *columns, *more, index)


marks = _progress("marks", _column("learns", Boolean))
"""Of those whose day had ended. They are kept for good."""
states = _progress("states", _column("state", LargeBinary))
"""Of everyone, for the newest updates."""

tokens = Table(
    "tokens",
    metadata,
    _column("digest", Text, primary_key=True),
    _column("role", Text),
    _column("name", Text),
    _column("participant", Integer, _participant(), empty=True, index=True),
)

events = Table(
    "events",
    metadata,
    _column("id", Integer, primary_key=True),
    _column("at", Double),
    _column("by", Text),
    _column("participant", Integer, _participant(), empty=True, index=True),
    _column("what", Text),
)
