"""The web application: the interface and the pages, with their limits and their errors."""

import logging
import traceback
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitwin.core.errors import JitwinError
from jitwin.service.access import Gate
from jitwin.service.database import Unavailable
from jitwin.service.routes import interface
from jitwin.service.site import routes as site
from jitwin.service.trial import Refusal, Trial
from jitwin.study.file import explained

MAX_BODY = 65_536
log = logging.getLogger("jitwin.service")
_POLICY = (
    b"default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"content-security-policy", _POLICY),
]


def application(trial: Trial, update_now: Callable[[], Any]) -> FastAPI:
    trial.algorithm.warm_up()
    intake, gate = trial.bundle.intake, Gate(trial)
    about = (
        "Every request needs a bearer token, and may be sent again safely.\n\n"
        f"Context: {_listed(intake.context_keys)}.\n\n"
        f"Of the study's variables, the policy needs: {_listed(trial.bundle.reads)}.\n\n"
        f"Outcomes: {_listed(intake.outcome_keys)}."
    )
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(
        title="jitwin", description=about, version=version("jitwin"), docs_url=None, redoc_url=None
    )
    app.include_router(interface(trial, gate, update_now))
    app.include_router(site.pages(trial, gate), include_in_schema=False)
    for kind in (JitwinError, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(_Guarded)
    described = app.openapi()
    described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"token": []}]
    return app


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"


def log_failure(what: str, error: BaseException) -> None:
    """An error's message may hold health data, so only those about the database are logged."""
    places = "".join(traceback.format_tb(error.__traceback__))
    log.error(
        "%s: %s",
        what,
        error if isinstance(error, Unavailable) else f"{type(error).__name__}\n{places}",
    )


async def _refused(request: Request, error: Exception) -> Response:
    status = error.status if isinstance(error, Refusal) else 422
    if isinstance(error, Unavailable):
        status = 503
        log_failure("A request failed", error)
    is_invalid = isinstance(error, RequestValidationError | ValidationError)
    detail = (
        (explained(error).strip() if is_invalid else str(error)).encode(errors="replace").decode()
    )
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": "60"},
        503: {"Retry-After": "1"},
    }
    if request.url.path == "/" or request.url.path.startswith(site.ROOT):
        return site.problem_page(status, detail)
    return JSONResponse({"detail": detail}, status, headers.get(status))


class _Guarded:
    """Limits the body, sets the headers, and keeps a crash's details to itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, f"a body may have at most {MAX_BODY:,} bytes.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._app(scope, limited, with_headers)
        except Exception as error:
            log_failure("A request crashed", error)
            await JSONResponse({"detail": "the service failed. Its log says where."}, 500)(
                scope, receive, with_headers
            )
