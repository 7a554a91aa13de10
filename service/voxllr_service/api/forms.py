"""The fields of each request."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin, get_type_hints

from fastapi.exceptions import RequestValidationError
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    WithJsonSchema,
    create_model,
)

from voxllr.errors import InputError, LimitError
from voxllr.excerpt import Excerpt
from voxllr.formats.label_files import parse_label_file
from voxllr.reports.details import MAX_NAME_LENGTH, MAX_NOTES_LENGTH, CaseDetails
from voxllr.segments import is_range_text
from voxllr.tasks.speaker.decisions import DEFAULT_PRIOR, NAMING_COST
from voxllr_service.api.uploads import Upload
from voxllr_service.speakers.identification import Question
from voxllr_service.speakers.names import checked_name

_NAME_FIELDS = "speaker", "group", "ignore"

PRINTABLE_PATTERN = r"^[^\x00-\x1f\x7f]*$"
_LONGEST_FIELD = 1 << 16
_MAX_LABEL_FILE_BYTES = 1 << 20
REPORT_FIELDS = "population", "case_number", "examiner", "enroll_exhibit", "test_exhibit", "notes"
_TEXT_FORMAT_FIELDS = "partial", *REPORT_FIELDS
_FILE_SCHEMA = {"type": "string", "format": "binary"}
# Client generators follow `anyOf`. Swagger UI offers a file picker only for the outer `format`.
_FILE_OR_TEXT_SCHEMA = {**_FILE_SCHEMA, "anyOf": [_FILE_SCHEMA, {"type": "string"}]}

File = Annotated[InstanceOf[Upload], WithJsonSchema(_FILE_SCHEMA)]
FileOrText = Annotated[InstanceOf[Upload], WithJsonSchema(_FILE_OR_TEXT_SCHEMA)]
Ignore = Annotated[
    list[Annotated[InstanceOf[Upload] | str, WithJsonSchema(_FILE_OR_TEXT_SCHEMA)]],
    Field(description="Voices to leave out: recordings, voiceprints, `speaker:ID` or `group:NAME`."),
]
Segments = Annotated[InstanceOf[Upload] | InstanceOf[str], WithJsonSchema(_FILE_OR_TEXT_SCHEMA)]
ReportName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
Name = Annotated[str, AfterValidator(checked_name)]
Archive = Annotated[File | None, Field(description="A zip or tar file of audio.")]
Format = Literal["json", "kaldi", "nist"]
TextFormat = Annotated[Literal["kaldi", "nist"], Field(description="The layout of the reply.")]
Partial = Annotated[bool, Field(description="In a text format, leave out what cannot be scored instead of failing.")]
Force = Annotated[bool, Field(description="Accept enrolment recordings that do not sound like one person.")]


def _takes_files(annotation: Any) -> bool:
    return annotation is Upload or any(map(_takes_files, get_args(annotation)))


def _strip_text(name: str, text: str) -> str:
    """Keep the spaces around a name, since a store of revision 1 or 2 may hold both `john` and `john `."""
    if name not in _NAME_FIELDS or text.isspace():
        return text.strip()
    line = text.strip("\t\r\n")
    return line.lstrip() if name == "ignore" else line  # there, a name follows `speaker:` or `group:`


def field_text(name: str, upload: Upload) -> str:
    try:
        return _strip_text(name, upload.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"the field {name!r} is not text in UTF-8", code="field_not_utf8", field=name) from None


def _parse_segments(name: str, upload: Upload) -> str | None:
    """Return the ranges or the label file that `upload` holds. Its content is never taken for a path."""
    if upload.size > _MAX_LABEL_FILE_BYTES:
        raise LimitError(
            f"{name} is larger than the limit of {_MAX_LABEL_FILE_BYTES >> 20} MB",
            code="label_file_too_large",
            field=name,
            limit_mb=_MAX_LABEL_FILE_BYTES >> 20,
        )
    if not upload.name and "\t" not in (text := field_text(name, upload)) and is_range_text(text):
        return text or None
    return parse_label_file(upload.read(), upload.name or name)


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, parts: Iterable[tuple[str, Upload]], query: Iterable[tuple[str, str]]) -> Self:
        """Settings may also come in the query string. A field left blank counts as absent."""
        given: dict[str, list[Any]] = defaultdict(list)
        for name, upload in parts:
            if name in cls.model_fields and _takes_files(cls.model_fields[name].annotation):
                given[name] += [upload] if upload.name or upload.size else []
            elif upload.size > _LONGEST_FIELD:
                raise InputError(
                    f"{name!r} is not a file field; the fields are {', '.join(cls.model_fields)}",
                    code="not_a_file_field",
                    field=name,
                    fields=list(cls.model_fields),
                )
            else:
                given[name] += filter(None, [field_text(name, upload)])
        for name, text in query:
            given[name] += filter(None, [_strip_text(name, text)])
        found: dict[str, Any] = {}
        for name, values in given.items():
            if name not in cls.model_fields:
                raise InputError(
                    f"there is no field {name!r}; the fields are {', '.join(cls.model_fields)}",
                    code="unknown_field",
                    field=name,
                    fields=list(cls.model_fields),
                )
            many = get_origin(cls.model_fields[name].annotation) is list
            if len(values) > 1 and not many and name not in ("languages", "priors"):
                raise InputError(
                    f"{name} was given {len(values)} times, but takes one value",
                    code="repeated_field",
                    field=name,
                    count=len(values),
                )
            if values:
                found[name] = values if many else ",".join(values) if len(values) > 1 else values[0]
            if name.endswith("segments") and isinstance(found.get(name), Upload):
                found[name] = _parse_segments(name, found[name])
        try:
            return cls.model_validate(found)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None

    def excerpt(self, prefix: str = "") -> Excerpt:
        return Excerpt.among(vars(self), prefix)

    @classmethod
    def documented(cls, text_path: str | None = None) -> dict[str, Any]:
        """Return a route's `openapi_extra`. A form has no null, so optional fields are simply not required.

        Generated clients parse one media type for each operation. So a route that also answers in text formats is
        described as JSON only, and `text_path` is the route that describes the others.
        """
        schema = cls.model_json_schema()
        properties = schema["properties"]
        for field in properties.values():
            if {"type": "null"} in field.get("anyOf", ()):
                field.update(field.pop("anyOf")[0])
                del field["default"]
        if text_path:
            properties["format"] |= {"enum": ["json"], "description": f"`{text_path}` describes the other formats."}
            for name in _TEXT_FORMAT_FIELDS:
                properties.pop(name, None)
        return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


def _excerpt_fields(*prefixes: str) -> Any:
    """A base class with the fields of an `Excerpt`, once for each prefix."""
    types = get_type_hints(Excerpt) | {"segments": Segments | None}
    declared: dict[str, Any] = {
        prefix + item.name: (types[item.name], Field(None, description=item.metadata["description"]))
        for prefix in prefixes
        for item in fields(Excerpt)
    }
    return create_model("ExcerptForm", __base__=Form, **declared)


if TYPE_CHECKING:
    OneExcerpt = Form
    TwoExcerpts = Form
else:
    OneExcerpt, TwoExcerpts = _excerpt_fields(""), _excerpt_fields("enroll_", "test_")


class Selection(OneExcerpt):
    """What to read of each recording, and whose speech in it."""

    ignore: Ignore = Field([])


class Candidates(Form):
    languages: str | None = Field(None, description="The candidates, under a flat prior, such as de,nl.")
    priors: str | None = Field(None, description="Prior probabilities, such as de:0.7,nl:0.3.")
    open_set: bool = Field(True, description="Whether `other` competes, for every language outside the list.")


class LanguageOptions(Candidates, Selection):
    timeline: bool = Field(False, description="Add the stretches of each language, and each party's language.")
    exhaustive: bool = Field(False, description="Score all the speech, though the answer is sure before.")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(include={*Candidates.model_fields, "timeline", "exhaustive"})


class LanguageForm(LanguageOptions):
    audio: File


class LanguageBatchForm(LanguageOptions):
    audio: list[File] = Field([])
    archive: Archive = None
    format: Format = "json"
    partial: Partial = False


class LanguageBatchTextForm(LanguageBatchForm):
    format: TextFormat = "kaldi"


class DiarizeForm(OneExcerpt):
    audio: File
    format: Literal["json", "rttm"] = "json"


class RttmForm(DiarizeForm):
    format: Literal["rttm"] = "rttm"


class Costs(Form):
    prior: float = Field(DEFAULT_PRIOR, gt=0, lt=1, description="That the speakers are the same.")
    cost_miss: float = Field(1.0, gt=0)
    cost_false_alarm: float = Field(1.0, gt=0)

    @property
    def costs(self) -> dict[str, float]:
        return self.model_dump(include=set(Costs.model_fields))


class VerifyForm(Costs, TwoExcerpts):
    enroll: list[FileOrText] = Field([], description="Recordings of the known speaker, or voiceprints.")
    voiceprint: list[FileOrText] = Field([], description="Voiceprints, in place of or beside `enroll`.")
    test: File
    party: str | None = Field(None, description="The same as `test_party`.")
    ignore: Ignore = Field([])
    force: Force = False
    format: Literal["json", "html"] = "json"
    population: str | None = Field(None, description="For the report: who else the questioned speaker could be.")
    case_number: ReportName | None = Field(None, description="For the report, which is named after it.")
    examiner: ReportName | None = Field(None, description="For the report.")
    enroll_exhibit: list[ReportName] = Field(
        [], description="For the report: a name for each `enroll` and `voiceprint`."
    )
    test_exhibit: ReportName | None = Field(None, description="For the report: the name of `test`.")
    notes: str | None = Field(None, max_length=MAX_NOTES_LENGTH, description="For the report.")

    @property
    def details(self) -> CaseDetails:
        return CaseDetails(self.case_number, self.examiner, self.enroll_exhibit, self.test_exhibit, self.notes)


class ReportForm(VerifyForm):
    format: Literal["html"] = "html"


class TrialsForm(Selection):
    trials: FileOrText = Field(description="The list, in the Kaldi, VoxCeleb or NIST layout.")
    audio: list[File] = Field([])
    archive: Archive = None
    enrollments: FileOrText | None = Field(None, description="A map from models to their recordings.")
    force: Force = False
    format: Format = "json"
    partial: Partial = False


class TrialsTextForm(TrialsForm):
    format: TextFormat = "kaldi"


class VoiceprintForm(Selection):
    audio: list[File] = Field(description="One or more recordings of one speaker.")
    force: Force = False


class StoreForm(Selection):
    force: Force = False
    keep_audio: bool | None = Field(
        None, description="Keep the speech, so that the enrolment outlives the bundle. Default: the server's setting."
    )


class RecordingsForm(StoreForm):
    audio: list[File] = Field([], description="One or more recordings of one speaker.")
    voiceprint: list[FileOrText] = Field([], description="Voiceprints, in place of or beside `audio`.")
    label: str | None = Field(
        None, max_length=200, pattern=PRINTABLE_PATTERN, description="Of the recordings. Default: each file's name."
    )
    group: Name | None = Field(None, description="A group for the speaker to join.")


class EnrolForm(RecordingsForm):
    replace: bool = Field(False, description="Overwrite an existing enrolment.")


class BulkForm(StoreForm):
    enrollments: FileOrText = Field(description="A map from speakers' ids to their recordings.")
    audio: list[File] = Field([])
    archive: Archive = None
    group: Name | None = Field(None, description="A group for these speakers to join.")
    replace: bool = Field(False, description="Overwrite existing enrolments.")


class SpeakerVerifyForm(Costs, Selection):
    audio: File


class SearchOptions(Form):
    group: Name | None = Field(None, description="Search only this group.")
    top: int = Field(5, ge=1, le=1000)
    prior_nobody: float = Field(0.5, gt=0, lt=1, description="That the voice is none of those searched.")
    cost_miss: float = Field(1.0, gt=0)
    cost_false_alarm: float = Field(NAMING_COST, gt=0, description="Of naming the wrong speaker.")

    @property
    def question(self) -> Question:
        """A cost that was not given has the default of a search, even in a form that also verifies."""
        return Question(**self.model_dump(include=set(SearchOptions.model_fields), exclude_unset=True))


class IdentifyForm(SearchOptions, Selection):
    audio: File


class StreamForm(Costs, SearchOptions, Candidates, Selection):
    language: bool = True
    speaker: Name | None = None
    identify: bool = False
