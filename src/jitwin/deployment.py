"""The Python calls that take a policy to a real trial.

`folder` is one that `export` wrote. `database` is a URL for the log, which is otherwise SQLite in
that folder. With `rehearsal` they use a log for synthetic people, apart from the real one.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TypedDict, Unpack

import httpx
import polars as pl

from jitwin.api import Options, opened
from jitwin.core.errors import JitwinError
from jitwin.data.writing import (
    require_table_path,
    require_writable,
    staging,
    write_bytes,
    write_frames,
    write_texts,
)
from jitwin.service import access, server
from jitwin.service.bundle import DESCRIPTION
from jitwin.service.demo import EXAMPLES, FILLED_DAYS, example_study, open_today
from jitwin.service.export import exported, intake_of
from jitwin.service.rehearsal import Rehearsal, Rehearser
from jitwin.service.replay import Replay, replayed
from jitwin.service.table import log_frame, study_of_log
from jitwin.service.trial import Trial
from jitwin.study.file import StudySource
from jitwin.twins.base import BASE

PORT = 8000
_DATABASE, _TOKEN = "JITWIN_DATABASE", "JITWIN_TOKEN"


class Where(TypedDict, total=False):
    database: str | None
    rehearsal: bool


def export(study: StudySource, policy: str, *, out: str | Path, **options: Unpack[Options]) -> Path:
    """Write one of the study's policies, with its guards and its state, into the folder `out`."""
    require_writable(folder := Path(out))
    if (folder / DESCRIPTION).exists():
        raise JitwinError(
            f"{folder} holds an export, which a trial may be running. Choose another --out."
        )
    with opened(study, **options) as own:
        write_bytes(folder, exported(own, policy))
    return folder


def serve(
    folder: str | Path, *, port: int = PORT, host: str = "127.0.0.1", **where: Unpack[Where]
) -> None:
    """Serve until interrupted. The first start prints the tokens."""
    server.dedicate_process()
    with (
        server.listen(host, port) as listener,
        _trial(folder, create=True, **where) as trial,
        server.serving(trial, listener) as thread,
    ):
        _announce(trial, server.url_of(listener), access.first_tokens(trial))
        server.wait_for(thread)


def token(folder: str | Path, role: str, name: str = "", **where: Unpack[Where]) -> str:
    """A new token for the app, a clinician or the team. It replaces one of that role and name."""
    with _trial(folder, **where) as trial:
        return access.staff_token(trial, role, name)


def replay(folder: str | Path, **where: Unpack[Where]) -> Replay:
    """Recompute every decision from the log."""
    with _trial(folder, **where) as trial:
        return replayed(trial)


def log(
    folder: str | Path,
    *,
    out: str | Path | None = None,
    identifiers: bool = False,
    **where: Unpack[Where],
) -> pl.DataFrame:
    """The trial table. With `out`, a CSV or Parquet path, it goes there beside a study of it."""
    with _trial(folder, **where) as trial:
        frame = log_frame(trial, identifiers)
    if out is not None:
        require_table_path(path := Path(out))
        write_frames(path, [frame])
        if trial.bundle.layout.has_untreated and not (study := path.with_suffix(".toml")).exists():
            write_texts(path.parent, {study.name: study_of_log(trial.bundle, frame, path.name)})
    return frame


def backup(folder: str | Path, *, out: str | Path, **where: Unpack[Where]) -> Path:
    """Copy the log, as it stands at one moment, to a new SQLite file. It may be in use."""
    if (path := Path(out)).exists():
        raise JitwinError(f"{path} exists. Choose another --out.")
    with _trial(folder, **where) as trial, staging(path.parent, [path.name]) as stage:
        trial.database.copy_to(stage / path.name)
    return path


def rehearse(
    study: StudySource,
    *,
    url: str = f"http://127.0.0.1:{PORT}",
    token: str | None = None,
    variant: str = BASE,
    **options: Unpack[Options],
) -> Rehearsal:
    """Take the study's twin through a whole trial on a service that runs with `rehearsal`."""
    if not (token := token or os.environ.get(_TOKEN)) or not token.isascii():
        raise JitwinError(f"put the app's token in the environment variable {_TOKEN}.")
    headers = {"Authorization": f"Bearer {token}"}
    with (
        opened(study, **options) as own,
        httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as client,
    ):
        twin = own.variant(variant).twin
        return Rehearser(client, twin, intake_of(own, twin), own.coming).run(own.workers.progress)


def demo_service(
    example: str = EXAMPLES[0],
    *,
    out: str | Path = "jitwin-demo",
    port: int = PORT,
    overrides: Sequence[str] = (),
) -> None:
    """Export an example, fill it with synthetic people, and serve it until interrupted."""
    server.dedicate_process()
    folder = Path(out, f"{example}-service")
    study, policy, overrides = example_study(example, Path(out), overrides)
    with server.listen("127.0.0.1", port) as listener:
        if not (folder / DESCRIPTION).exists():
            export(study, policy, out=folder, overrides=overrides)
        with (
            closing(Trial(folder, None, rehearsal=True, create=True)) as trial,
            server.serving(trial, listener) as thread,
        ):
            url, tokens = server.url_of(listener), access.first_tokens(trial)
            if tokens:
                rehearse(
                    study,
                    url=url,
                    token=tokens["app"],
                    overrides=[*overrides, f"trial.days={FILLED_DAYS}"],
                )
            _announce(trial, url, open_today(trial))
            server.wait_for(thread)


def _trial(folder: str | Path, create: bool = False, **where: Unpack[Where]) -> closing[Trial]:
    url = where.get("database") or os.environ.get(_DATABASE)
    return closing(Trial(Path(folder), url, where.get("rehearsal", False), create))


def _announce(trial: Trial, url: str, tokens: dict[str, str]) -> None:
    kind = "a rehearsal of " * trial.is_rehearsal
    lines = [
        f"Serving {kind}“{trial.bundle.name}” at {url}. Its interface is at {url}/openapi.json."
    ]
    if tokens:
        lines += [
            "Keep these tokens, which are shown only now:",
            *(f"  {r}: {t}" for r, t in tokens.items()),
        ]
    print("\n".join(lines), flush=True)
