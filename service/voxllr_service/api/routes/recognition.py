"""Score a recording against enrolled speakers."""

from fastapi import APIRouter

from voxllr.tasks.speaker.results import VerifyResult
from voxllr_service.api.call import Scorer
from voxllr_service.api.forms import IdentifyForm, SpeakerVerifyForm
from voxllr_service.api.replies import IdentifyReply, VerifyReply
from voxllr_service.api.routes.parameters import SpeakerId
from voxllr_service.speakers.identification import search_speakers
from voxllr_service.speakers.results import Identification

router = APIRouter(tags=["enrolment"])


@router.post("/v1/speakers/{id}/verify", openapi_extra=SpeakerVerifyForm.documented())
async def verify_speaker(call: Scorer, speaker_id: SpeakerId) -> VerifyReply:
    """The evidence that a recording has this speaker."""
    form, enrolments = await call.form(SpeakerVerifyForm), call.enrolments

    def work() -> VerifyResult:
        stored, test = enrolments.store.find(speaker_id), call.audio(form.audio, form.excerpt())
        # The recordings were checked, or forced, when they were enrolled.
        result = call.recognizer.verify(
            enrolments.takes(stored), test, force=True, ignore=call.voices(form.ignore), **form.costs
        )
        enrolments.note("verify", stored.key, result.decision)
        return result

    return call.verified(await call.run(work))


@router.post("/v1/identify", openapi_extra=IdentifyForm.documented())
async def identify(call: Scorer) -> IdentifyReply:
    """The enrolled speakers who match a recording, and those who score best."""
    form = await call.form(IdentifyForm)

    def work() -> Identification:
        test = call.selector(form.ignore).takes(call.audio(form.audio, form.excerpt()), test=True)
        with call.metrics.timing("search"):
            found, matched_keys = search_speakers(call.enrolments, call.index, test, form.question)
        for key in matched_keys or (None,):
            call.enrolments.note("identify", key, form.group)
        return found

    return call.identified(await call.run(work))
