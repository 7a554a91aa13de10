"""A recipe: data sets, named stages, and the systems of each task."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from voxllr.errors import InputError
from voxllr.formats.tables import decode, read_bytes
from voxllr.frontends.quality import QUALITY, SECONDS
from voxllr.pipeline.graph import WINDOW, stage_name
from voxllr_training.augmentation.conditions import Condition

_BUILT_IN = Path(__file__).parent

Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSpec(Section):
    """Rows of a split that have a `label`, in one copy for each condition.

    Language rows come only from corpora that hold several languages, if there are any: otherwise a classifier
    would learn microphones. `gender` selects by the manifest, or by pitch where that is silent.
    `max_session_clips` keeps that many evenly spaced clips of each speaker's session, and `max_corpus_speakers` that
    many speakers of each corpus, those with the most sessions first.
    """

    split: Literal["train", "dev"] = "train"
    label: Literal["speaker", "language"] | None = None
    corpus: str | None = None
    gender: Literal["f", "m"] | None = None
    max_session_clips: PositiveInt | None = None
    max_corpus_speakers: PositiveInt | None = None
    conditions: tuple[Condition, ...] = (Condition(),)


class StageSpec(Section):
    """Any further keys are the settings of that kind of stage."""

    model_config = ConfigDict(extra="allow")

    kind: str
    input: Names = (WINDOW,)
    data: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class SpeechSpec(Section):
    detector: Literal["network", "gmm"] = "network"
    wiener: bool = False
    crosstalk_db: float | None = None
    window_seconds: float = Field(15.0, ge=2, le=29)


class SpeakerSpec(Section):
    data: str
    systems: Names
    search: str
    method: Literal["joint", "staged"] = "joint"
    side: Names | None = None  # by default, all that needs no further stage
    language: str | None = None  # used if the calibration trials hold several languages
    voices: str | None = None
    traits: str | None = None

    @property
    def extras(self) -> list[str]:
        return [name for name in (self.search, self.language, self.voices, self.traits) if name]


class LanguageSystem(Section):
    input: str
    duration: str = "seconds"


class LanguageSpec(Section):
    data: str
    systems: dict[str, Annotated[LanguageSystem, BeforeValidator(lambda v: {"input": v} if isinstance(v, str) else v)]]
    powers: tuple[float, ...] = (0.0, 0.5)
    gaussian: Literal["ml", "mmi"] | None = None
    ancillary: bool = False
    offsets: bool = True
    within: dict[str, str] = {}  # languages that the system with most languages takes for another, such as yue for zh
    repeats: int = Field(1, ge=1)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted({SECONDS}.union(*((system.input, system.duration) for system in self.systems.values()))))


_ALWAYS = {QUALITY: StageSpec(kind="quality-and-bandwidth"), SECONDS: StageSpec(kind="seconds")}


class Recipe(Section):
    description: str = ""
    credits: dict[str, str] = {}  # by corpus, for the model card
    seed: int = 0
    speech: SpeechSpec = SpeechSpec()
    data: dict[str, DataSpec]
    stages: dict[str, StageSpec]
    speaker: SpeakerSpec | None = None
    language: LanguageSpec | None = None

    @property
    def all_stages(self) -> dict[str, StageSpec]:
        return _ALWAYS | self.stages

    def check_names(self) -> None:
        """Report a slip now, not after hours of training."""
        if taken := [name for name in self.stages if name in (WINDOW, *_ALWAYS) or "." in name]:
            raise InputError(f"a stage cannot be named {taken[0]!r}", code="reserved_stage_name", stage=taken[0])
        uses = [(f"stage {name}", spec.input, spec.data) for name, spec in self.stages.items()]
        if speaker := self.speaker:
            uses.append(("[speaker]", (*speaker.systems, *speaker.extras), speaker.data))
        if language := self.language:
            uses.append(("[language]", language.inputs, language.data))
        for user, references, data in uses:
            if missing := [name for name in references if stage_name(name) not in (WINDOW, *self.all_stages)]:
                raise InputError(
                    f"{user} reads {missing[0]!r}, but no stage has that name", code="unknown_stage", stage=missing[0]
                )
            if data and data not in self.data:
                raise InputError(
                    f"{user} uses the data set {data!r}, but the recipe has {', '.join(self.data)}",
                    code="unknown_data_set",
                    data_set=data,
                )

    def with_sounds(self, sounds: Path) -> Recipe:
        """Give real sounds to every chain of effects that names none."""

        def given(spec: DataSpec) -> DataSpec:
            conditions = (replace(c, sounds=c.sounds or sounds) if c.chained else c for c in spec.conditions)
            return spec.model_copy(update={"conditions": tuple(conditions)})

        return self.model_copy(update={"data": {name: given(spec) for name, spec in self.data.items()}})


def built_in() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def explain(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ") for item in error.errors())


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, except that a stage of another kind, or a list of systems, starts afresh."""
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(value, dict) and key != "systems":
            value = _merge(old, value) if value.get("kind", old.get("kind")) == old.get("kind") else value
        merged[key] = value
    return {key: value for key, value in merged.items() if not (key in ("speaker", "language") and value is False)}


def _tables(source: str, folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    path = _BUILT_IN / f"{source}.toml" if source in built_in() else (folder / source).resolve()
    if not path.is_file():
        raise InputError(
            f"{source} is not a file or a built-in recipe ({', '.join(built_in())})",
            code="recipe_not_found",
            recipe=source,
        )
    if path in seen:
        raise InputError(f"the recipe {source} extends itself", code="recipe_cycle", recipe=source)
    try:
        tables = tomllib.loads(decode(read_bytes(path), source))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}", code="invalid_toml", recipe=source) from error
    parent = tables.pop("extends", None)
    return _merge(_tables(str(parent), path.parent, (*seen, path)), tables) if parent else tables


def read_recipe(source: str) -> Recipe:
    try:
        return Recipe.model_validate(_tables(source, Path.cwd()))
    except ValidationError as error:
        raise InputError(f"recipe {source}: {explain(error)}", code="invalid_recipe", recipe=source) from error
