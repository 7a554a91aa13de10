"""Which language is this?"""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from voxllr.batch.failures import Failure
from voxllr.batch.languages import identify_languages
from voxllr.batch.outputs import as_json, write_languages
from voxllr.runtime.parallel import Executor
from voxllr.tasks.language.results import LanguageResult
from voxllr_service.api.call import Call, Scorer, media_type, warning_header
from voxllr_service.api.forms import LanguageBatchForm, LanguageBatchTextForm, LanguageForm
from voxllr_service.api.replies import LanguageBatchReply, LanguageReply

router = APIRouter(tags=["language"])


def _counted(call: Call, result: LanguageResult | Failure) -> LanguageResult | Failure:
    best = [] if isinstance(result, Failure) else [score.llr for score in result.scores[:1]]
    call.counted("language", result.status, best)
    return result


@router.post("/v1/language", response_model=LanguageReply, openapi_extra=LanguageForm.documented())
async def language(call: Scorer) -> Response:
    """Calibrated log-likelihoods of the languages that a recording may be in."""
    form = await call.form(LanguageForm)
    call.recognizer.candidates(form.languages, form.priors, form.open_set)
    file = call.audio(form.audio, form.excerpt())
    result = await call.run(lambda: call.recognizer.language(file, ignore=call.voices(form.ignore), **form.options))
    reply = LanguageReply(**vars(_counted(call, result)), bundle=call.bundle)
    return Response(as_json(reply), media_type="application/json")


@router.post(
    "/v1/language/batch",
    response_model=LanguageBatchReply,
    openapi_extra=LanguageBatchForm.documented("/v1/language/batch/text"),
)
async def language_batch(call: Scorer) -> Response:
    """The same for many recordings, in the order sent."""
    return await _run_language_batch(call, await call.form(LanguageBatchForm))


@router.post(
    "/v1/language/batch/text", response_class=PlainTextResponse, openapi_extra=LanguageBatchTextForm.documented()
)
async def language_batch_text(call: Scorer) -> Response:
    """The languages as text, as `/v1/language/batch` gives them with `format=kaldi` or `nist`."""
    return await _run_language_batch(call, await call.form(LanguageBatchTextForm))


async def _run_language_batch(call: Call, form: LanguageBatchForm) -> Response:
    candidates = call.recognizer.candidates(form.languages, form.priors, form.open_set).names

    def work() -> Response:
        files = call.files(form.audio, form.archive, form.excerpt())
        found = identify_languages(call.recognizer, files, Executor(), ignore=call.voices(form.ignore), **form.options)
        warnings: list[str] = []

        def noted(result: LanguageResult | Failure) -> LanguageResult | Failure:
            warnings.extend([result.detail] if isinstance(result, Failure) else result.warnings)
            return _counted(call, result)

        names = [file.name for file in files]
        text = "".join(write_languages(names, map(noted, found), candidates, form.format, call.bundle, form.partial))
        return Response(text, headers=warning_header(form.format, warnings), media_type=media_type(form.format))

    return await call.run(work, "long")
