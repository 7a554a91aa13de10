"""Probes, metrics, the model card, the web page and the API's documentation."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse

from voxllr.bundle.card import BundleInfo
from voxllr_service.api.call import Scorer, Service
from voxllr_service.api.replies import Health, Readiness
from voxllr_service.errors import ForbiddenError, RoleError
from voxllr_service.store.scope import DEFAULT_TENANT

router = APIRouter(tags=["operations"])

WEB = Path(__file__).parents[2] / "web"
_WAVEFORM_STYLE = "'sha256-x/KmdM/SGREoWmRNaCGscEMcg0v66RABBc4c26fxqKA='"  # the one <style> of wavesurfer.js
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_PAGE_POLICY = f"{_POLICY}; style-src 'self' {_WAVEFORM_STYLE}; media-src blob:"
_DOCS_POLICY = f"{_POLICY}; style-src 'self'"


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
async def readiness(request: Request) -> Readiness:
    """The models are loaded. The server does not listen before they are."""
    service: Service = request.app.state.service
    database = service.directory.database
    if database.full:
        return Readiness(bundle=service.recognizer.bundle.id, store="full")
    return Readiness(bundle=service.recognizer.bundle.id, store="ok" if database.reachable else "unavailable")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(call: Scorer) -> Response:
    """Prometheus metrics, summed over workers and tenants. They need a `metrics` or `manage` key of `default`."""
    if call.key.role == "score":
        raise RoleError(call.key.role, "metrics")
    if call.key.tenant != DEFAULT_TENANT:
        raise ForbiddenError(
            "metrics cover every tenant, so they need a key of the tenant `default`",
            code="metrics_tenant_required",
            tenant=call.key.tenant,
        )
    return Response(call.metrics.render(), media_type="text/plain; version=0.0.4")


@router.get("/v1/bundle")
async def bundle(call: Scorer) -> BundleInfo:
    """The model card."""
    return call.recognizer.bundle.describe()


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(WEB / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/docs", include_in_schema=False)
async def docs() -> FileResponse:
    """Swagger UI, under a page of our own, since the stock one fills every optional field with an invented value."""
    return FileResponse(WEB / "docs" / "index.html", headers={"Content-Security-Policy": _DOCS_POLICY})
