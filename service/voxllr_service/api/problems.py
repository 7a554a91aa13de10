"""Errors as RFC 9457 problem documents. Domain errors become statuses here and nowhere else."""

import asyncio
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.types import Send

from voxllr.errors import InputError, LimitError, Parameter, UnsupportedAudioError, VoxllrError
from voxllr_service.errors import (
    EnrolAgainError,
    ForbiddenError,
    NotFoundError,
    SpeakerExistsError,
    UnknownSpeakerError,
)

MEDIA_TYPE = "application/problem+json"
EXPECTED = HTTPException, RequestValidationError, VoxllrError
_CLOSE_CODES = {413: 1009, 500: 1011, 503: 1013}  # of RFC 6455; any other status is 1008
_CLOSE_TIMEOUT_SECONDS = 2
_MAX_TEXT_LENGTH = 2000
_MAX_LIST_LENGTH = 200
ROUTER_CODES = {404: "unknown_route", 405: "method_not_allowed"}  # of the errors that Starlette raises
_STATUSES = (
    (UnknownSpeakerError, 404),
    (NotFoundError, 404),
    (SpeakerExistsError, 409),
    (EnrolAgainError, 409),
    (ForbiddenError, 403),
    (LimitError, 413),
    (UnsupportedAudioError, 415),
    (InputError, 422),
)


class HttpError(VoxllrError):
    """A protocol error, which has its own `status` and response `headers`."""

    def __init__(
        self,
        status: int,
        message: str,
        /,
        *,
        code: str,
        headers: Mapping[str, str] | None = None,
        **parameters: Parameter,
    ) -> None:
        super().__init__(message, code=code, **parameters)
        self.status = status
        self.headers = headers


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(description="The cause, and the remedy.", examples=["call.wav: the file is empty"])
    code: str = Field(description="Names the cause. It is stable, unlike `detail`.", examples=["empty_file"])
    parameters: dict[str, Any] = Field(description="The values in `detail`, by name.")


def _sanitize_value(value: Any) -> Any:
    """Truncate `value`, which may echo the request, and replace the lone surrogates that UTF-8 cannot encode."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()[:_MAX_TEXT_LENGTH]
    if isinstance(value, list | tuple):
        return [_sanitize_value(item) for item in value[:_MAX_LIST_LENGTH]]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return to_jsonable_python(value, serialize_unknown=True)


def _convert_validation_error(error: RequestValidationError) -> InputError:
    """Describe every invalid field in the message, and the first in the code and parameters."""
    items = error.errors()
    fields = [next((part for part in reversed(item["loc"]) if isinstance(part, str)), "request") for item in items]
    reasons = [item["msg"].removeprefix("Value error, ") for item in items]
    message = "; ".join(f"{field}: {reason}" for field, reason in zip(fields, reasons, strict=True))
    first = items[0]
    context = first.get("ctx", {})
    if isinstance(cause := context.get("error"), VoxllrError):
        return InputError(message, code=cause.code, **{**cause.parameters, "field": fields[0]})
    if first["type"] == "missing":
        return InputError(message, code="missing_field", field=fields[0])
    return InputError(message, code="invalid_field", **{**context, "field": fields[0], "constraint": first["type"]})


def build_problem(error: Exception) -> Problem:
    """Describe one of the `EXPECTED` errors."""
    if isinstance(error, RequestValidationError):
        error = _convert_validation_error(error)
    elif isinstance(error, HTTPException):
        error = HttpError(error.status_code, error.detail, code=ROUTER_CODES.get(error.status_code, "http_error"))
    assert isinstance(error, VoxllrError)
    if isinstance(error, HttpError):
        status = error.status
    else:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=_sanitize_value(str(error)),
        code=error.code,
        parameters={name: _sanitize_value(value) for name, value in error.parameters.items()},
    )


def build_problem_response(error: Exception) -> JSONResponse:
    """Build the HTTP response to one of the `EXPECTED` errors."""
    document = build_problem(error)
    headers = {"Retry-After": "2"} if document.status == 503 else {}
    if isinstance(error, HttpError | HTTPException):
        headers.update(error.headers or {})
    return JSONResponse(document.model_dump(), document.status, headers, MEDIA_TYPE)


async def send_stream_error(send: Send, document: Problem) -> None:
    """Send an `error` message and a close code, if the client is still connected."""
    text = json.dumps({"type": "error", **document.model_dump(exclude={"type", "title"})})
    with suppress(OSError, RuntimeError, TimeoutError):
        async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
            await send({"type": "websocket.send", "text": text})
            await send({"type": "websocket.close", "code": _CLOSE_CODES.get(document.status, 1008)})


async def _reraise_error(_: Request, error: Exception) -> NoReturn:
    raise error


def handle_errors(app: FastAPI) -> None:
    """Pass the `EXPECTED` errors on to the gateway, which answers requests and streams alike."""
    for kind in EXPECTED:
        app.add_exception_handler(kind, _reraise_error)
