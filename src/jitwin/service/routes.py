"""The OpenAPI interface."""

from collections.abc import Callable
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Path, Request, Response

from jitwin.service import access, decisions, people, reports, schema, updates
from jitwin.service import messages as m
from jitwin.service.access import PARTICIPANT, Caller, Gate
from jitwin.service.desk import Desk
from jitwin.service.monitor import Overview, overview
from jitwin.service.trial import Refusal, Trial

Identifier = Annotated[str, Path(pattern=m.IDENTIFIER, description="A pseudonym of your choosing.")]
Place = Annotated[int, Path(ge=0, le=100_000, description="Counted from 0.")]

_PERSON = "/participants/{identifier}"
_DECISION = _PERSON + "/decisions/{day}/{slot}"
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "No valid token.",
    403: "The token lacks the right.",
    404: "No such participant or decision.",
    409: "It conflicts with the log. Nothing was changed.",
    413: "The body is too large.",
    422: "The request is wrong. Nothing was changed.",
    429: "Too many requests.",
    503: "The database failed. Send the same request again.",
}


def interface(trial: Trial, gate: Gate, update_now: Callable[[], Any]) -> APIRouter:
    problems: Any = {
        code: {"model": m.Problem, "description": text} for code, text in _PROBLEMS.items()
    }
    router, desk = APIRouter(responses=problems), Desk(trial.database)

    def admit(request: Request, *roles: str) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        return gate.admit(token, address_of(request), roles, request.path_params.get("identifier"))

    @router.post(_PERSON + "/decisions", response_model=m.Answer)
    async def ask_for_a_decision(request: Request, identifier: Identifier, ask: m.Ask) -> Response:
        """For the app. A repeat gets the same answer, and a conflicting request is refused."""

        def decide() -> str:
            admit(request, "app")
            return decisions.decide(trial, identifier, ask).model_dump_json()

        return Response(await desk.answer(decide), media_type="application/json")

    @router.get(_DECISION)
    def look_up_a_decision(
        request: Request, identifier: Identifier, day: Place, slot: Place
    ) -> m.Answer:
        """For the app, clinicians and the participant. Poll this while a review is pending."""
        caller = admit(request, "app", "clinician", PARTICIPANT)
        answer = decisions.look_up(trial, identifier, day, slot)
        return answer.model_copy(update={"probabilities": None} if caller.identifier else {})

    @router.post(_DECISION + "/outcomes")
    def report_outcomes(
        request: Request, identifier: Identifier, day: Place, slot: Place, report: m.Report
    ) -> m.Receipt:
        """For the app. They may come late, twice, in parts and in any order."""
        return reports.report(trial, identifier, day, slot, report, str(admit(request, "app")))

    @router.put(_PERSON)
    def enrol(request: Request, identifier: Identifier, enrolment: m.Enrolment) -> m.Participant:
        """For the app and clinicians. Only a clinician may set least_grams or longest_walk."""
        of_meals = any(
            getattr(enrolment.limits, name) is not None for name in trial.bundle.intake.limit_names
        )
        caller = admit(request, "clinician", *["app"] * (not of_meals))
        return people.enrol(trial, identifier, enrolment, str(caller))

    @router.get(_PERSON)
    def look_up_a_participant(request: Request, identifier: Identifier) -> m.Participant:
        """For the app, clinicians and the participant."""
        admit(request, "app", "clinician", PARTICIPANT)
        return people.describe(trial, identifier)

    @router.post(_PERSON + "/token")
    def make_a_token(request: Request, identifier: Identifier) -> m.Token:
        """For the app. It opens the participant's own page, and replaces their earlier one."""
        return m.Token(
            token=access.participant_token(trial, identifier, str(admit(request, "app")))
        )

    @router.put(_PERSON + "/time-zone", status_code=204)
    def change_the_time_zone(request: Request, identifier: Identifier, move: m.Move) -> None:
        """For the app. Days go on being counted by the local date."""
        people.move(trial, identifier, move, str(admit(request, "app")))

    @router.put(_PERSON + "/baseline", status_code=204)
    def change_the_baseline(request: Request, identifier: Identifier, new: m.Baseline) -> None:
        """For the app and clinicians. It replaces the earlier one."""
        people.set_baseline(trial, identifier, new, str(admit(request, "app", "clinician")))

    @router.post(_PERSON + "/withdrawal", status_code=204)
    def withdraw(request: Request, identifier: Identifier) -> None:
        """For the app, clinicians and the participant. Their data stay."""
        people.withdraw(trial, identifier, str(admit(request, "app", "clinician", PARTICIPANT)))

    @router.delete(_PERSON, status_code=204)
    def erase(request: Request, identifier: Identifier) -> None:
        """For the team. Their rows go for good, and the policy is rebuilt without them."""
        people.erase(trial, identifier, str(admit(request, "team")))

    @router.put(_PERSON + "/limits", status_code=204)
    def set_limits(request: Request, identifier: Identifier, limits: m.Limits) -> None:
        """For clinicians. They replace the earlier ones."""
        people.set_limits(trial, identifier, limits, str(admit(request, "clinician")))

    @router.get("/reviews")
    def list_the_queue(request: Request) -> list[m.Waiting]:
        """For clinicians."""
        admit(request, "clinician")
        return reports.waiting(trial)

    @router.post(_DECISION + "/review")
    def review(
        request: Request, identifier: Identifier, day: Place, slot: Place, review: m.Review
    ) -> m.Answer:
        """For clinicians, until the participant's day ends."""
        return reports.review(
            trial, identifier, day, slot, review, str(admit(request, "clinician"))
        )

    @router.put(_PERSON + "/pause", status_code=204)
    def pause_one(request: Request, identifier: Identifier, pause: m.Pause) -> None:
        """For the team and clinicians. Decisions go on being logged, without treatment."""
        people.pause(trial, identifier, pause, str(admit(request, "team", "clinician")))

    @router.put("/pause", status_code=204)
    def pause_all(request: Request, pause: m.Pause) -> None:
        """For the team."""
        people.pause(trial, None, pause, str(admit(request, "team")))

    @router.get("/overview")
    def monitor(request: Request) -> Overview:
        """For the team."""
        admit(request, "team")
        return overview(trial)

    @router.get("/health")
    def health(request: Request) -> m.Health:
        """For the app and the team. Alert someone when it fails, or when updates have stalled."""
        admit(request, "app", "team")
        with trial.database.reading() as connection:
            whole = connection.execute(sa.select(schema.trial)).one()
            stalled = updates.is_stalled(trial, connection, whole)
        return m.Health(
            version=whole.version, is_rehearsal=whole.is_rehearsal, updates_stalled=stalled
        )

    @router.put("/rehearsal/clock", status_code=204)
    def set_the_clock(request: Request, clock: m.Clock) -> None:
        """For the app, in a rehearsal. It answers once any update that falls due is done."""
        admit(request, "app")
        if not trial.is_rehearsal:
            raise Refusal(
                409, "this is a real trial. Start a rehearsal with `jitwin serve --rehearsal`."
            )
        with trial.database.writing() as connection:
            connection.execute(
                schema.trial.update(), {"clock": clock.now and clock.now.timestamp()}
            )
        update_now()

    return router


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""
