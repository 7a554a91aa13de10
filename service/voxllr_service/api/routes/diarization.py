"""Who spoke when?"""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from voxllr.batch.diarization import check_everyone
from voxllr.batch.outputs import write_rttm
from voxllr_service.api.call import Call, Scorer, warning_header
from voxllr_service.api.forms import DiarizeForm, RttmForm
from voxllr_service.api.replies import DiarizeReply

router = APIRouter(tags=["speaker"])


@router.post("/v1/diarize", response_model=DiarizeReply, openapi_extra=DiarizeForm.documented("/v1/diarize/rttm"))
async def diarize(call: Scorer) -> DiarizeReply | Response:
    """The people in a recording, numbered in order of first speech, and their turns."""
    return await _run_diarization(call, await call.form(DiarizeForm))


@router.post(
    "/v1/diarize/rttm", response_class=PlainTextResponse, response_model=None, openapi_extra=RttmForm.documented()
)
async def diarize_rttm(call: Scorer) -> DiarizeReply | Response:
    """The turns as RTTM, as `/v1/diarize` gives them with `format=rttm`."""
    return await _run_diarization(call, await call.form(RttmForm))


async def _run_diarization(call: Call, form: DiarizeForm) -> DiarizeReply | Response:
    check_everyone(excerpt := form.excerpt())
    found = await call.run(lambda: call.recognizer.diarize(call.audio(form.audio, excerpt)))
    if form.format == "rttm":
        text = write_rttm(form.audio.name or "audio", found, excerpt.channel)
        return Response(text, headers=warning_header(form.format, found.warnings), media_type="text/plain")
    return DiarizeReply(**vars(found), bundle=call.bundle)
