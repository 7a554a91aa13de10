"""What a request without an API key may do."""

from starlette.datastructures import Headers, QueryParams
from starlette.types import Scope

from voxllr_service.api.forms import StreamForm
from voxllr_service.errors import ForbiddenError
from voxllr_service.settings import is_loopback

_STORELESS_PATHS = {
    "/v1/bundle",
    "/v1/diarize",
    "/v1/diarize/rttm",
    "/v1/language",
    "/v1/language/batch",
    "/v1/language/batch/text",
    "/v1/stream",
    "/v1/trials",
    "/v1/trials/text",
    "/v1/verify",
    "/v1/verify/report",
    "/v1/voiceprints",
}


def get_route_path(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def is_storeless(scope: Scope) -> bool:
    """Check that the route, and a stream's query, can be served without the store."""
    if get_route_path(scope) not in _STORELESS_PATHS:
        return False
    if scope["type"] != "websocket":
        return True
    form = StreamForm.parse((), QueryParams(scope["query_string"]).multi_items())
    return not (form.speaker or form.identify or form.group or form.ignore)


def has_loopback_host(scope: Scope) -> bool:
    """Check the `Host` header, which is another site's name after DNS rebinding."""
    host = Headers(scope=scope).get("host", "")
    has_port = ":" in host.rpartition("]")[2]
    return is_loopback(host.rpartition(":")[0] if has_port else host)


def validate_same_origin(scope: Scope) -> None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    origin_host = headers.get("origin", f"://{host}").partition("://")[2]
    if origin_host != host or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise ForbiddenError("a request from another site's page needs an API key", code="cross_origin_request")
