"""Parameters of the path and the query that several routes take."""

from typing import Annotated, Any

from fastapi import Path, Query, Request
from pydantic import AfterValidator

from voxllr.errors import InputError
from voxllr.formats.names import normal
from voxllr_service.api.forms import PRINTABLE_PATTERN
from voxllr_service.speakers.names import LONGEST_NAME, checked_name

_ANY_TEXT = "Any text without a slash or control characters."
# Only documented here. `checked_name` enforces these, so that every invalid name has the code `invalid_name`.
_NAME_SCHEMA: dict[str, Any] = {"maxLength": LONGEST_NAME, "pattern": PRINTABLE_PATTERN}

SpeakerId = Annotated[
    str, Path(alias="id", json_schema_extra=_NAME_SCHEMA, description=_ANY_TEXT), AfterValidator(checked_name)
]
GroupName = Annotated[str, Path(json_schema_extra=_NAME_SCHEMA, description=_ANY_TEXT), AfterValidator(checked_name)]
Text = Annotated[str, Query(max_length=LONGEST_NAME, pattern=PRINTABLE_PATTERN), AfterValidator(normal)]
Cursor = Annotated[
    str, Query(max_length=LONGEST_NAME, pattern=PRINTABLE_PATTERN, description="The previous page's `next`.")
]
Limit = Annotated[int, Query(ge=1, le=1000)]


async def validate_query(request: Request) -> None:
    """Reject unknown and repeated parameters, which would otherwise be dropped from a filter without an error."""
    route = request.scope["route"]
    if route.openapi_extra:  # a route with a form validates its own fields
        return
    known = [parameter.alias for parameter in route.dependant.query_params]
    for name in request.query_params:
        if name not in known:
            message = f"there is no parameter {name!r}; this route takes {', '.join(known) or 'none'}"
            raise InputError(message, code="unknown_field", field=name, fields=known)
        if (count := len(request.query_params.getlist(name))) > 1:
            message = f"{name} was given {count} times, but takes one value"
            raise InputError(message, code="repeated_field", field=name, count=count)
