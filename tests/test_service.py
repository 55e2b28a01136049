"""The service's promises, on SQLite and on PostgreSQL."""

import datetime
import json
import logging
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import jitwin
import kills
from jitwin.service import decisions, schema, updates
from jitwin.service.packing import on_device
from jitwin.service.replay import replayed
from jitwin.service.table import log_frame
from jitwin.service.trial import Trial
from serving import moment

STORED = Path(__file__).parent / "stored" / "format_1"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    study = kills.STUDY | {"trial": {"participants": 4, "days": 400}}
    return jitwin.export(study, "p", out=tmp_path_factory.mktemp("export"), workers=1)


@pytest.fixture(params=["sqlite", "postgresql"])
def service(request, exported, serve):
    is_sqlite = request.param == "sqlite"
    return serve(
        exported, url=None if is_sqlite else request.getfixturevalue("postgres").new_database()
    )


def live(service, days, people="ab", outcome=lambda who, day: 1.0, first=0):
    """A decision a day for each. An outcome of None is never reported."""
    for day in range(first, days):
        service.set_clock(moment(day))
        for who in people:
            service.enrol(who)
            service.ask(who, context={"x": np.sin(day + ord(who))})
            if (y := outcome(who, day)) is not None:
                service.report(who, day, outcomes={"y": y})


def evidence(service):
    """How many rows the pooled learner has, and the sum of their rewards."""
    with service.trial.database.reading() as connection:
        shared = service.trial.shared(
            connection, connection.scalar(sa.select(schema.trial.c.current))
        )
    shared = np.asarray(shared)
    return shared[0], shared[12 * 12]


def test_a_repeat_gets_the_same_answer_and_a_conflict_is_refused(service):
    service.enrol("a")
    service.enrol("a", time_zone="Asia/Tokyo", expect=409)
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: service.ask("a", 1, context={"x": 1}), range(8))
    assert others == [first] * 7
    assert "another request" in service.ask("a", 1, context={"x": 2}, expect=409)["detail"]
    assert "too late" in service.ask("a", 0, context={"x": 1}, expect=409)["detail"]
    service.set_clock(moment(3))
    assert service.ask("a", 1, context={"x": 1}, at=moment(0)) == first
    assert "Check the clock" in service.ask("a", at=moment(3, 2), expect=422)["detail"]
    [row] = service.rows(schema.decisions)
    assert row.action == (row.draw >= json.loads(row.probabilities)[0])


def test_requests_that_share_a_commit_keep_their_own_fates(exported, serve, monkeypatch):
    service = serve(exported)
    live(service, 1, "abcdef")
    change = decisions.change

    def crash_for_c(connection, person, **values):
        time.sleep(0.02)
        change(connection, person, **values)
        assert person.identifier != "c"

    monkeypatch.setattr(decisions, "change", crash_for_c)
    with ThreadPoolExecutor(7) as pool:
        list(pool.map(lambda who: service.ask(who, 1, {"c": 500, "z": 404}.get(who)), "abczdef"))
    assert [row.decided for row in service.rows(schema.participants)] == [2, 2, 1, 2, 2, 2]
    assert replayed(service.trial).decisions == 11


def test_outcomes_may_come_late_twice_out_of_order_or_never(service):
    live(service, 4, "a", lambda who, day: None)
    service.report("a", 3, outcomes={"y": 4})
    for _ in range(2):
        service.report("a", 0, outcomes={"y": 1})
    service.report("a", 0, outcomes={"y": 2}, expect=409)
    service.report("a", 9, outcomes={"y": 2}, expect=404)
    assert "Did you mean" in service.report("a", 1, outcomes={"yy": 2}, expect=422)["detail"]
    assert evidence(service) == (0, 0)
    service.set_clock(moment(4))
    rows, total = evidence(service)
    assert (rows, total) == pytest.approx((2, 5))
    service.report("a", 0, outcomes={"y": 10}, corrects=True)
    live(service, 7, "a", first=4)
    assert evidence(service) == pytest.approx((4, 16))
    assert log_frame(service.trial)["y"].to_list() == [10, None, None, 4, 1, 1, 1]
    assert len(service.rows(schema.reports)) == 6
    assert not replayed(service.trial).differences


def test_erasure_leaves_no_trace_and_the_policy_forgets(service):
    live(service, 4, outcome=lambda who, day: {"a": 1.0, "b": 123.456}[who])
    service.enrol("secret-name")
    for who in ("b", "secret-name"):
        service.call("DELETE", f"/participants/{who}", by="team")
    assert updates.update(service.trial)
    assert evidence(service) == pytest.approx((3, 3))
    live(service, 6, "a", first=4)
    everything = repr([service.rows(table) for table in schema.metadata.sorted_tables]).encode()
    everything += b"".join(path.read_bytes() for path in service.folder.glob("log*"))
    assert b"123.456" not in everything
    assert b"secret-name" not in everything
    found = replayed(service.trial)
    assert (found.decisions, found.unverifiable, found.differences) == (3, 3, [])


def test_replay_finds_a_changed_log_and_a_backup_is_whole(service, tmp_path):
    live(service, 4)
    copy = jitwin.backup(service.folder, out=tmp_path / "copy.sqlite", database=service.trial.url)
    assert jitwin.log(service.folder, database=f"sqlite:///{copy}").equals(log_frame(service.trial))
    service.change(schema.reports, facts='{"outcomes": {"y": 7}}')
    assert len(replayed(service.trial).differences) == 6
    assert jitwin.replay(service.folder, database=f"sqlite:///{copy}").differences == []


def test_decisions_go_on_during_an_update_and_only_one_update_wins(service, monkeypatch):
    live(service, 2)
    service.set_clock(moment(2), updates=False)
    publish = updates._publish

    def meanwhile(*arguments):
        monkeypatch.undo()
        assert service.ask("a", context={"x": 0})["version"] == 1
        assert updates.update(service.trial)
        return publish(*arguments)

    monkeypatch.setattr(updates, "_publish", meanwhile)
    assert not updates.update(service.trial)
    assert service.ask("a", 1, context={"x": 0})["version"] == 2
    assert evidence(service)[0] == 4
    assert not replayed(service.trial).differences


def test_the_monitor_counts_and_sees_stalled_updates_but_no_effect(service):
    live(service, 2, outcome=lambda who, day: None if who == "b" else 2.0)
    service.ask("a", 1)
    seen = service.call("GET", "/overview", by="team")
    assert [(d["decisions"], d["missing"], d["fallbacks"]) for d in seen["days"]] == [
        (2, 1, 0),
        (3, 2, 1),
    ]
    assert seen["days"][0]["goal"]["low"] < 0 < seen["days"][0]["goal"]["high"]
    assert (seen["effect"], seen["updates_stalled"]) == (None, False)
    service.set_clock(moment(2), updates=False)
    assert service.call("GET", "/health")["updates_stalled"]


def test_the_migrations_make_the_schema(service):
    with service.trial.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_the_fallback_pauses_and_limits(exported, serve):
    service = serve(exported)
    live(service, 1, "abc")
    service.call("PUT", "/participants/b/limits", {"forbidden": [1]}, by="clinician")
    service.call("PUT", "/participants/c/pause", {"paused": True, "why": "ill"}, by="team")
    answers = [service.ask(who, 1, context={"x": None}) for who in "abc"]
    found = [(answer["reason"], answer["probabilities"][1]) for answer in answers]
    assert found == [("missing_context", 0.5), ("missing_context", 0), ("paused", 0)]

    service.set_clock(moment(1))
    service.trial._shared = (
        service.trial._shared[0] + 1,
        on_device(np.nan * np.asarray(service.trial._shared[1])),
    )
    assert service.ask("a", context={"x": 1})["reason"] == "policy_failed"
    service.call("PUT", "/pause", {"paused": True}, by="team")
    assert service.ask("a", 1, context={"x": 1})["action"] == 0
    assert [e["what"] for e in service.call("GET", "/overview", by="team")["switches"]] == [
        "paused",
        "paused: ill",
    ]
    service.call("POST", "/participants/b/withdrawal")
    assert "withdrawn" in service.ask("b", expect=409)["detail"]


@pytest.mark.parametrize(("date", "hours"), [("2030-03-10", 23), ("2030-11-03", 25)])
def test_days_follow_daylight_saving(exported, serve, date, hours):
    service, zone = serve(exported), "America/New_York"
    midnight = datetime.datetime.fromisoformat(f"{date}T00:00-0{5 if hours == 23 else 4}:00")

    def at(minutes):
        return service.set_clock((midnight + datetime.timedelta(minutes=minutes)).isoformat())

    at(-1)
    service.enrol("a", time_zone=zone)
    days = [service.ask("a", context={"x": 0})["day"]]
    for minutes, slot, is_new_day in [
        (0, 0, True),
        (60 * hours - 1, 1, False),
        (60 * hours, 0, True),
    ]:
        assert at(minutes) == is_new_day
        days.append(service.ask("a", slot, context={"x": 0})["day"])
    assert days == [0, 1, 1, 2]


def test_each_time_zone_is_updated_at_its_own_midnight(exported, serve):
    service = serve(exported)
    for who, zone in [("a", "Asia/Tokyo"), ("b", "America/Lima")]:
        service.enrol(who, time_zone=zone)
        service.ask(who, context={"x": 0})
        service.report(who, 0, outcomes={"y": 1})
    rows = [
        (service.set_clock(moment(0, hours)), evidence(service)[0])[1] for hours in (5, 6, 19, 20)
    ]
    assert rows == pytest.approx([0, 1, 1, 2])


def test_a_move_repeats_no_decision_and_every_zone_can_be_analysed(exported, serve):
    service = serve(exported)
    service.set_clock(moment(0, 14.5))
    for who, zone in [("east", "Asia/Tokyo"), ("a", "UTC")]:
        service.enrol(who, time_zone=zone)
        first = service.ask(who, context={"x": 0})
    service.call("PUT", "/participants/a/time-zone", {"time_zone": "Europe/Oslo"})
    assert service.ask("a", context={"x": 0}) == first
    assert log_frame(service.trial)["entered_on"].to_list() == [1, 0]


def test_coming_back_after_a_gap_is_no_stall(exported, serve):
    service = serve(exported)
    live(service, 1)
    service.set_clock(moment(1))
    live(service, 6, first=5)
    assert not service.call("GET", "/health")["updates_stalled"]
    assert not updates.update(service.trial)


def test_an_erasure_does_not_wait_for_a_backup(exported, serve):
    service = serve(exported)
    live(service, 2, ["a", "z"], lambda who, day: 123.456 * (who == "z"))
    with service.trial.database.reading() as connection:
        connection.execute(sa.select(schema.trial)).all()
        service.client.timeout = 5
        service.call("DELETE", "/participants/z", by="team")
    updates.update(service.trial)
    assert not any(b"123.456" in path.read_bytes() for path in service.folder.glob("log*"))


def test_no_token_reaches_beyond_its_rights(exported, serve):
    service = serve(exported)
    live(service, 1)
    old, own = (service.call("POST", "/participants/a/token")["token"] for _ in range(2))
    assert own not in repr(service.rows(schema.tokens))
    assert service.call("GET", "/participants/a/decisions/0/0", by=own)["probabilities"] is None
    bodies = {
        "Ask": {"at": service.at},
        "Enrolment": {"time_zone": "UTC"},
        "Move": {"time_zone": "UTC"},
    }
    bodies |= {
        "Review": {"verdict": "approve"},
        "Pause": {"paused": True},
        "Clock": {"now": None},
        "Baseline": {"baseline": {}},
    }
    paths = service.client.get("/openapi.json").json()["paths"]
    assert len(paths) > 10
    for path, methods in paths.items():
        for method, operation in methods.items():
            body = next(
                (
                    own
                    for name, own in bodies.items()
                    if f"/{name}'" in str(operation.get("requestBody"))
                ),
                {},
            )
            for token, status in [(own, 403), (old, 401), ("x", 401)]:
                service.call(
                    method, path.format(identifier="b", day=0, slot=0), body, token, status
                )
    service.call("PUT", "/participants/a/limits", {}, expect=403)
    service.call("GET", "/participants/a", by="team", expect=403)
    service.call("PUT", "/rehearsal/clock", {"now": None}, expect=409)


def test_bodies_and_rates_have_limits(exported, serve, monkeypatch):
    service = serve(exported)
    service.enrol("a")
    assert "65,536" in service.ask("a", context={"x": "1" * 70_000}, expect=413)["detail"]
    own = service.call("POST", "/participants/a/token")["token"]
    monkeypatch.setattr("jitwin.service.access.PER_MINUTE", 3)
    for token in (own, "wrong"):
        headers = {"Authorization": f"Bearer {token}"}
        assert 429 in [
            service.client.get("/participants/a", headers=headers).status_code for _ in range(8)
        ]
    service.call("GET", "/participants/a")


def test_a_crash_logs_no_health_data(exported, serve, monkeypatch, caplog):
    service = serve(exported)
    service.enrol("someone")
    monkeypatch.setattr(
        service.trial.algorithm, "decide", lambda *given: int(str(given[3].tolist()))
    )
    with caplog.at_level(logging.DEBUG, "jitwin"), caplog.at_level(logging.DEBUG, "uvicorn"):
        answer = service.ask("someone", context={"x": 77.125}, expect=500)
    logged = "".join(r.getMessage() for r in caplog.records if not r.name.startswith("http"))
    assert "ValueError" in logged
    assert "77.125" not in logged + answer["detail"]
    assert not service.rows(schema.decisions)


def test_a_full_disk_gives_a_clear_error_and_recovers(exported, serve):
    service, most = serve(exported), [1]
    live(service, 1)

    @sa.event.listens_for(service.trial.database._engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count={most[0]}")

    baseline = {"x": 0.0}
    for who in range(1000):
        response = service.client.put(
            f"/participants/{who}",
            json={"time_zone": "UTC", "baseline": baseline},
            headers={"Authorization": f"Bearer {service.tokens['app']}"},
        )
        if not response.is_success:
            break
    assert (response.status_code, "disk is full" in response.text) == (503, True)
    most[0] = 10**6
    service.enrol(who, baseline=baseline)
    assert len(service.rows(schema.participants)) == who + 3


def test_a_lost_connection_gives_a_clear_error_and_recovers(exported, serve, postgres):
    service = serve(exported, url=postgres.new_database())
    live(service, 1)
    postgres.crash()
    assert "cannot be reached" in service.ask("a", 1, context={"x": 0}, expect=503)["detail"]
    postgres.start()
    assert service.ask("a", 1, context={"x": 0})["reason"] == "policy"


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_kills_lose_nothing(exported, tmp_path, request, on_postgresql):
    postgres = request.getfixturevalue("postgres") if on_postgresql else None
    made, retries, _ = kills.endure(shutil.copytree(exported, tmp_path / "a"), 3, postgres)
    assert made >= 24
    assert retries > 0


def test_a_log_refuses_another_export_and_an_export_refuses_damage(exported, serve, tmp_path):
    folder = serve(exported).folder
    with pytest.raises(jitwin.JitwinError, match="may be running"):
        jitwin.export(kills.STUDY, "p", out=folder)
    text = (folder / "policy.json").read_text()
    for old, new, message in [
        ('"days": 400', '"days": 401', "another export"),
        ("policies.thompson.policy:Thompson", "policies.plain:Hosted", "no record of this jitwin"),
        ("policies.thompson.policy:Thompson", "os:system", "no record of this jitwin"),
    ]:
        (folder / "policy.json").write_text(text.replace(old, new))
        with pytest.raises(jitwin.JitwinError, match=message):
            Trial(folder)


@pytest.mark.parametrize("name", ["oralytics", "two_stage"])
def test_exports_and_logs_stored_in_format_1_open_whole(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    found = jitwin.replay(folder, rehearsal=True)
    assert (found.decisions > 0, found.differences) == (True, [])
    table = jitwin.log(folder, rehearsal=True)
    assert table.equals(pl.read_parquet(folder / "trial.parquet"))
