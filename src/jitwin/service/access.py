"""Who may do what, and how often. Tokens are random, and only their digests are stored."""

import hashlib
import secrets
import time
from typing import Literal, NamedTuple, get_args

import sqlalchemy as sa

from jitwin.core.errors import JitwinError, suggest
from jitwin.service import schema
from jitwin.service.trial import Refusal, Trial, record

Staff = Literal["app", "clinician", "team"]
PARTICIPANT = "participant"
PER_MINUTE = 120
"""Requests by one participant, and failed sign-ins from one address."""
_REMEMBERED = 2.0
"""Seconds for which the app's token is taken on trust."""


class Caller(NamedTuple):
    role: str
    name: str
    identifier: str | None
    """A participant's own."""

    def __str__(self) -> str:
        return f"{self.role} {self.name}".strip()


def first_tokens(trial: Trial) -> dict[str, str]:
    """One for each role of staff, unless they were made before."""
    with trial.database.setting_up() as connection:
        if connection.execute(sa.select(schema.tokens).limit(1)).first():
            return {}
        return {role: _issue(connection, role, "", None) for role in get_args(Staff)}


def staff_token(trial: Trial, role: str, name: str) -> str:
    """It replaces the one of that role and name."""
    if role not in get_args(Staff):
        raise JitwinError(f"there is no role '{role}'. {suggest(role, get_args(Staff))}")
    with trial.database.writing() as connection:
        whole = connection.execute(sa.select(schema.trial).with_for_update()).one()
        record(connection, whole, "the server's owner", f"made a token for {role} {name}".strip())
        return _issue(connection, role, name, None)


def participant_token(trial: Trial, identifier: str, by: str) -> str:
    with trial.changing(identifier) as (connection, person):
        record(connection, person, by, "made a token", person.number)
        return _issue(connection, PARTICIPANT, "", person.number)


class Gate:
    """Counts requests in each minute, in this process alone."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._minute = trial, 0
        self._counts: dict[str, int] = {}
        self._trusted: dict[str, tuple[Caller, float]] = {}

    def admit(
        self, token: str | None, address: str, roles: tuple[str, ...], identifier: str | None = None
    ) -> Caller:
        """A participant gets in only to their own `identifier`."""
        if (caller := self._caller(digest := _digest(token or ""))) is None:
            self._count(address, PER_MINUTE)
            raise Refusal(401, "this needs a valid token.")
        is_participant = caller.role == PARTICIPANT
        self._count(
            digest, PER_MINUTE if is_participant else self._trial.bundle.requests_per_minute
        )
        rehearses = self._trial.is_rehearsal and caller.role == "app" and "clinician" in roles
        if caller.role not in roles and not rehearses:
            raise Refusal(403, f"this is for: {', '.join(roles)}.")
        if is_participant and identifier not in (None, caller.identifier):
            raise Refusal(403, "a participant's token reaches only their own data.")
        return caller

    def _caller(self, digest: str) -> Caller | None:
        if (kept := self._trusted.get(digest)) and time.monotonic() < kept[1]:
            return kept[0]
        tokens, people = schema.tokens, schema.participants
        query = sa.select(*tokens.c["role", "name"], people.c.identifier).outerjoin_from(
            tokens, people
        )
        with self._trial.database.reading() as connection:
            found = connection.execute(query.where(tokens.c.digest == digest)).first()
        if found and found.role == "app":
            self._trusted[digest] = Caller._make(found), time.monotonic() + _REMEMBERED
        return Caller._make(found) if found else None

    def _count(self, key: str, most: int) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._counts = minute, {}
        self._counts[key] = count = self._counts.get(key, 0) + 1
        if count > most:
            raise Refusal(429, f"the limit is {most:,} requests a minute. Try again in the next.")


def form_key(token: str) -> str:
    """A page's forms carry it, so that no other site can submit them."""
    return _digest(f"form {token}")


def _issue(connection: sa.Connection, role: str, name: str, participant: int | None) -> str:
    owner, token = {"role": role, "name": name, "participant": participant}, secrets.token_hex(24)
    connection.execute(schema.tokens.delete().filter_by(**owner))
    connection.execute(schema.tokens.insert(), owner | {"digest": _digest(token)})
    return token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
