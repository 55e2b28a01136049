"""The pages' addresses. A cookie holds the token, and every form carries a key made from it."""

import datetime
import hmac
import re
from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import parse_qsl

import jinja2
from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from jitwin.core.errors import JitwinError
from jitwin.models.glucose.screen import NOT_VALIDATED
from jitwin.service import people, reports
from jitwin.service.access import PARTICIPANT, Caller, Gate, form_key
from jitwin.service.bundle import Bundle
from jitwin.service.database import from_json
from jitwin.service.messages import IDENTIFIER, Limits, Pause, Review
from jitwin.service.monitor import Overview, overview
from jitwin.service.routes import Identifier, address_of
from jitwin.service.site import chart, check_in, meal
from jitwin.service.site.diary import diary
from jitwin.service.trial import Refusal, Trial

ROOT = "/pages"
_HOMES = {PARTICIPANT: "me", "clinician": "queue", "team": "monitor"}
_OWN_PAGES: dict[str, Any] = {"check_in": check_in, "meal": meal}
_COOKIE, _MONTH = "jitwin", 30 * 86_400
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["chart"] = chart
_TEMPLATES.filters["utc"] = lambda at: (
    f"{datetime.datetime.fromtimestamp(at, datetime.UTC):%Y-%m-%d %H:%M} UTC"
)


async def _fields(request: Request) -> list[tuple[str, str]]:
    return parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)


Fields = Annotated[list[tuple[str, str]], Depends(_fields)]


def pages(trial: Trial, gate: Gate) -> APIRouter:
    router, bundle = APIRouter(), trial.bundle
    own_page = _OWN_PAGES.get(bundle.intake.page)

    def admit(request: Request, role: str, form: dict[str, str] | None = None) -> Caller:
        token = request.cookies.get(_COOKIE, "")
        caller = gate.admit(token, address_of(request), (role,))
        if form is not None and not hmac.compare_digest(
            form.get("key", "").encode(), form_key(token).encode()
        ):
            raise Refusal(403, "this form is out of date. Open the page again.")
        return caller

    def page(request: Request, name: str, **values: Any) -> HTMLResponse:
        values |= {"bundle": bundle, "is_rehearsal": trial.is_rehearsal}
        values |= {
            "key": form_key(request.cookies.get(_COOKIE, "")),
            "not_validated": NOT_VALIDATED,
        }
        return HTMLResponse(
            _TEMPLATES.get_template(f"{name}.html").render(
                words=lambda a: meal.words(trial, a), **values
            )
        )

    @router.get("/")
    def front(request: Request) -> Response:
        return page(request, "sign_in")

    @router.post(f"{ROOT}/sign-in")
    def sign_in(request: Request, fields: Fields) -> Response:
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise Refusal(403, "sign in from this service's own page.")
        token = dict(fields).get("token", "").strip()
        role = gate.admit(token, address_of(request), tuple(_HOMES)).role
        response, is_secure = _onward(_HOMES.get(role, "queue")), request.url.scheme == "https"
        lasts = _MONTH if role == PARTICIPANT else None
        response.set_cookie(
            _COOKIE, token, lasts, path=ROOT, secure=is_secure, httponly=True, samesite="strict"
        )
        return response

    @router.post(f"{ROOT}/sign-out")
    def sign_out() -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(_COOKIE, path=ROOT)
        return response

    @router.get(f"{ROOT}/me")
    def me(request: Request) -> Response:
        own = diary(trial, str(admit(request, PARTICIPANT).identifier))
        shown = own_page.shown(trial, own) if own_page else {}
        return page(
            request, bundle.intake.page or "me", diary=own, entry=own.entries.get(own.day), **shown
        )

    @router.post(f"{ROOT}/me")
    def submit(request: Request, fields: Fields) -> Response:
        caller = admit(request, PARTICIPANT, form := dict(fields))
        if own_page is None:
            raise Refusal(404, "this trial has no form for participants.")
        own = diary(trial, str(caller.identifier))
        if form.get("day") != str(own.day):
            raise Refusal(409, "this form is from another day. Open the page again.")
        numbers = {
            name: _number(name, text) for name, text in form.items() if name not in ("key", "day")
        }
        own_page.submit(trial, own, numbers, str(caller))
        return _onward("me")

    @router.get(f"{ROOT}/queue")
    def queue(request: Request, identifier: str = "") -> Response:
        admit(request, "clinician")
        if identifier:
            return _onward(f"queue/{_identifier(identifier)}")
        return page(request, "queue", waiting=reports.waiting(trial))

    @router.get(ROOT + "/queue/{identifier}")
    def person(request: Request, identifier: Identifier) -> Response:
        admit(request, "clinician")
        own, waiting = (
            diary(trial, identifier),
            [w for w in reports.waiting(trial) if w.identifier == identifier],
        )
        curve = (
            meal.curve(trial, own, waiting[-1].proposed)
            if waiting and own.day in own.entries
            else None
        )
        known = {"limits": from_json(own.person.limits), "baseline": from_json(own.person.baseline)}
        return page(request, "person", diary=own, waiting=waiting, curve=curve, **known)

    @router.post(ROOT + "/queue/{identifier}/review")
    def review(request: Request, identifier: Identifier, fields: Fields) -> Response:
        caller = admit(request, "clinician", form := dict(fields))
        day, slot, action = (
            int(_number(name, form.get(name, "")) or 0) for name in ("day", "slot", "action")
        )
        verdict = Review.model_validate(
            {
                "verdict": form.get("verdict"),
                "action": action if form.get("verdict") == "change" else None,
            }
        )
        reports.review(trial, identifier, day, slot, verdict, str(caller))
        return _onward("queue")

    @router.post(ROOT + "/queue/{identifier}/limits")
    def set_limits(request: Request, identifier: Identifier, fields: Fields) -> Response:
        caller = admit(request, "clinician", form := dict(fields))
        limits: dict[str, Any] = {
            name: _number(name, form.get(name, "")) for name in Limits.model_fields
        }
        limits["forbidden"] = [_number(name, text) for name, text in fields if name == "forbidden"]
        people.set_limits(trial, identifier, Limits(**limits), str(caller))
        return _onward(f"queue/{identifier}")

    @router.get(f"{ROOT}/monitor")
    def monitor(request: Request) -> Response:
        admit(request, "team")
        return page(request, "monitor", o=(found := overview(trial)), charts=_charts(found, bundle))

    @router.post(f"{ROOT}/monitor")
    def pause(request: Request, fields: Fields) -> Response:
        caller = admit(request, "team", form := dict(fields))
        who = _identifier(form["identifier"]) if "identifier" in form else None
        people.pause(
            trial,
            who,
            Pause(paused=form.get("paused") == "1", why=form.get("why", "")),
            str(caller),
        )
        return _onward("monitor")

    return router


def problem_page(status: int, detail: str) -> Response:
    return HTMLResponse(
        _TEMPLATES.get_template("problem.html").render(status=status, detail=detail), status
    )


def _charts(found: Overview, bundle: Bundle) -> list[tuple[str, str, chart.Chart | None]]:
    def by_day(*names: str) -> list[list[float]]:
        return [list(map(attrgetter(name), found.days)) for name in names]

    days, band = (
        [own.day + 1 for own in found.days],
        "with the twin's 90% band for that many people.",
    )
    goal, treated = (by_day(f"{n}.real", f"{n}.low", f"{n}.high") for n in ("goal", "treated"))
    gaps = [
        [getattr(own, name) / own.decisions for own in found.days]
        for name in ("missing", "fallbacks")
    ]
    charts = [
        ("The goal", f"The mean {bundle.goal}, {band}", chart.chart(days, *goal)),
        (
            "Missing data",
            "The share of decisions without an outcome, and (dashed) that of fallbacks.",
            chart.chart(days, gaps[0], other=gaps[1], span=(0, 0.1)),
        ),
        (
            "The rate of treatment",
            f"The share of decisions treated, {band}",
            chart.chart(days, *treated, span=(0, 1)),
        ),
        (
            "The chance of treatment",
            "Its mean and its range, at available decisions.",
            chart.chart(days, *by_day("mean_chance", "least_chance", "most_chance"), span=(0, 1)),
        ),
    ]
    return charts if bundle.layout.has_untreated else charts[:2]


def _onward(name: str) -> Response:
    return RedirectResponse(f"{ROOT}/{name}", 303)


def _identifier(text: str) -> str:
    if not re.fullmatch(IDENTIFIER, text := text.strip()):
        raise Refusal(404, "nobody is enrolled under that identifier.")
    return text


def _number(name: str, text: str) -> float | None:
    """A blank is unknown."""
    if not text.strip():
        return None
    try:
        if abs(number := float(text)) < 1e6:
            return int(number) if number.is_integer() else number
    except ValueError:
        pass
    raise JitwinError(f"'{name}' should be a number.")
