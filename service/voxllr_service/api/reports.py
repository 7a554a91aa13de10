"""A comparison as a case report."""

from collections.abc import Sequence
from urllib.parse import quote

from fastapi.responses import HTMLResponse

from voxllr.audio.files import AudioFile
from voxllr.excerpt import WHOLE
from voxllr.reports.case import Case, SavedVoiceprint, StoredVoices, Voices
from voxllr.tasks.speaker.results import VerifyResult
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.api.call import Call, reference
from voxllr_service.api.forms import REPORT_FIELDS, Costs, VerifyForm
from voxllr_service.api.uploads import Upload


def _saved(upload: Upload, given: AudioFile | Voiceprint) -> AudioFile | SavedVoiceprint:
    if isinstance(given, Voiceprint):
        return SavedVoiceprint(AudioFile(upload.name or "(sent as text)", upload.open), given)
    return given


def _ignored(call: Call, item: Upload | str) -> Voices:
    if isinstance(item, Upload) and not reference(item):
        return _saved(item, call.recording(item, WHOLE, "ignore"))
    return StoredVoices(name := reference(item), call.enrolments.voices(name))


def case_report(
    call: Call,
    form: VerifyForm,
    enrolment: Sequence[AudioFile | Voiceprint],
    test: AudioFile,
    result: VerifyResult,
) -> HTMLResponse:
    known = list(map(_saved, (*form.enroll, *form.voiceprint), enrolment, strict=True))
    settings = (
        f"{name}={value}"
        for name, value in form
        if name in form.model_fields_set - {*Costs.model_fields, *REPORT_FIELDS}
        and isinstance(value, str | int | float)
    )
    case = Case.of(call.recognizer, known, test, result, [_ignored(call, item) for item in form.ignore])
    page = case.report(" ".join(["POST /v1/verify", *settings]), form.population, details=form.details)
    return HTMLResponse(
        page, headers={"Content-Disposition": f"inline; filename*=UTF-8''{quote(form.details.file_name)}"}
    )
