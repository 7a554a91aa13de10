"""Do these recordings share a speaker? Nothing here is stored."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse

from voxllr.audio.files import with_party
from voxllr.batch.outputs import write_trials
from voxllr.batch.trials import TrialScorer
from voxllr.errors import InputError
from voxllr.excerpt import WHOLE
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.api.call import Call, Scorer, media_type, warning_header
from voxllr_service.api.forms import REPORT_FIELDS, ReportForm, TrialsForm, TrialsTextForm, VerifyForm, VoiceprintForm
from voxllr_service.api.replies import TrialsReply, VerifyReply, VoiceprintReply
from voxllr_service.api.reports import case_report
from voxllr_service.speakers.recordings import require_one_voice

router = APIRouter(tags=["speaker"])


@router.post("/v1/verify", response_model=VerifyReply, openapi_extra=VerifyForm.documented("/v1/verify/report"))
async def verify(call: Scorer) -> VerifyReply | Response:
    """The evidence that the test recording has the enrolment's speaker, and the Bayes decision."""
    return await _run_verification(call, await call.form(VerifyForm))


@router.post(
    "/v1/verify/report", response_class=HTMLResponse, response_model=None, openapi_extra=ReportForm.documented()
)
async def verify_report(call: Scorer) -> VerifyReply | Response:
    """A case report with no decision, as `/v1/verify` gives it with `format=html`."""
    return await _run_verification(call, await call.form(ReportForm))


async def _run_verification(call: Call, form: VerifyForm) -> VerifyReply | Response:
    recognizer = call.recognizer
    if not form.enroll and not form.voiceprint:
        raise InputError("enroll: send at least one recording or voiceprint", code="missing_field", field="enroll")
    if form.population and form.format != "html":
        raise InputError("population goes into a report; add format=html", code="population_requires_report")
    if form.format != "html" and (name := next((name for name in REPORT_FIELDS if getattr(form, name)), None)):
        raise InputError(f"{name} goes into a report; add format=html", code="field_requires_report", field=name)
    form.details.validate_exhibit_count(len(form.enroll) + len(form.voiceprint))

    def work() -> VerifyReply | Response:
        enrolment = [call.recording(upload, form.excerpt("enroll_"), "enroll") for upload in form.enroll]
        enrolment += [call.recording(upload, WHOLE, "voiceprint") for upload in form.voiceprint]
        test = call.audio(form.test, with_party(form.excerpt("test_"), form.party), "test")
        result = recognizer.verify(enrolment, test, force=form.force, ignore=call.voices(form.ignore), **form.costs)
        reply = call.verified(result)
        return case_report(call, form, enrolment, test, reply) if form.format == "html" else reply

    return await call.run(work)


@router.post("/v1/voiceprints", openapi_extra=VoiceprintForm.documented())
async def voiceprint(call: Scorer) -> VoiceprintReply:
    """A voiceprint for the caller to keep, and to send to `/v1/verify` in place of enrolment audio."""
    form = await call.form(VoiceprintForm)

    def work() -> Voiceprint:
        files = call.files(form.audio, None, form.excerpt())
        made = call.recognizer.enrol(files, force=form.force, ignore=call.voices(form.ignore))
        require_one_voice(made, made.warnings)
        return made

    made = await call.run(work)
    return VoiceprintReply(
        bundle=call.bundle,
        voiceprint=made.to_text(),
        extractor=made.extractor,
        speech_seconds=made.speech_seconds,
        quality=call.recognizer.quality(made),
        without_speech=list(made.without_speech),
        warnings=made.warnings,
    )


@router.post("/v1/trials", response_model=TrialsReply, openapi_extra=TrialsForm.documented("/v1/trials/text"))
async def trials(call: Scorer) -> Response:
    """Score a trial list. Each file is processed once, however many trials use it."""
    return await _run_trials(call, await call.form(TrialsForm))


@router.post("/v1/trials/text", response_class=PlainTextResponse, openapi_extra=TrialsTextForm.documented())
async def trials_text(call: Scorer) -> Response:
    """The scores as text, as `/v1/trials` gives them with `format=kaldi` or `nist`."""
    return await _run_trials(call, await call.form(TrialsTextForm))


async def _run_trials(call: Call, form: TrialsForm) -> Response:
    def work() -> Response:
        files = call.files(form.audio, form.archive, form.excerpt())
        scorer = TrialScorer(call.selector(form.ignore), files, call.enrolments.for_trials, form.force)
        models = (form.enrollments.read(), "enrollments") if form.enrollments else None
        scored = scorer.score((form.trials.read(), "trials"), models, Executor(), call.settings.max_trials)
        call.metrics.observe("speaker", scored.llrs[scored.usable])
        pieces = write_trials(scored, form.format, call.bundle, form.partial)
        headers = warning_header(form.format, [*scored.warnings, *(failure.detail for failure in scored.failures)])
        return StreamingResponse(pieces, headers=headers, media_type=media_type(form.format))

    return await call.run(work, "long")
