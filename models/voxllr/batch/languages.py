"""The language of each of many files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure, FailureStatus
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.tasks.language.results import LanguageResult


def _language(shared: tuple[Recognizer, Mapping[str, Any]], file: AudioFile) -> LanguageResult | Failure:
    recognizer, options = shared
    try:
        audio = file.read()
        with file.naming_errors():
            return recognizer.language(audio, **options)
    except Exception as error:
        return Failure.of(error, file.name)


def identify_languages(
    recognizer: Recognizer, files: Sequence[AudioFile], executor: Executor, **options: Any
) -> Iterator[LanguageResult | Failure]:
    """`options` go to `Recognizer.language`."""
    if ignore := options.get("ignore"):
        options["ignore"] = [take for side in recognizer.selector(ignore).ignore for take in side]
    return executor.map(_language, (recognizer, options), files)


@dataclass(frozen=True, kw_only=True)
class NamedLanguage(LanguageResult):
    name: str


@dataclass(frozen=True)
class NamedFailure:
    name: str
    status: FailureStatus
    language: None
    detail: str
    code: str
    parameters: dict[str, Any]


def named(name: str, result: LanguageResult | Failure) -> NamedLanguage | NamedFailure:
    if isinstance(result, Failure):
        return NamedFailure(
            name, cast(FailureStatus, result.status), None, result.detail, result.code, result.parameters
        )
    return NamedLanguage(**vars(result), name=name)
