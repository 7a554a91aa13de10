"""Everything that was measured."""

from dataclasses import dataclass, field
from typing import Any

from voxllr.errors import CodedWarning
from voxllr.tasks.speaker.comparison import Comparison
from voxllr.warning_fields import build_warning_fields
from voxllr_training.tasks.language.evaluation import LanguageScores
from voxllr_training.tasks.speaker.evaluation import SpeakerScores
from voxllr_training.tasks.speaker.score_files import ScoreFiles


def _prefix_warning(warning: str, file_name: str) -> str:
    if not isinstance(warning, CodedWarning):
        return f"{file_name}: {warning}"
    return CodedWarning(f"{file_name}: {warning}", code=warning.code, file_name=file_name, **warning.parameters)


@dataclass(frozen=True, eq=False)
class Evaluation:
    speaker: SpeakerScores | None = None
    language: LanguageScores | None = None
    warnings: list[str] = field(default_factory=list)
    comparison: Comparison | None = None  # behind `speaker`, if audio was scored
    files: ScoreFiles | None = None  # or else these, of which `speaker` is the first

    @classmethod
    def of_files(cls, files: ScoreFiles) -> Evaluation:
        """A warning that holds for only some of the files names them."""
        each = {name: list(scores.warnings()) for name, scores in files.scores.items()}
        warnings = (
            warning if all(warning in others for others in each.values()) else _prefix_warning(warning, name)
            for name, own in each.items()
            for warning in own
        )
        return cls(files.first, warnings=[*files.warnings, *dict.fromkeys(warnings)], files=files)

    def summary(self, sweep: bool = False) -> dict[str, Any]:
        figures: dict[str, Any] = {
            name: scores.summary()
            for name, scores in (("speaker", self.speaker), ("language", self.language))
            if scores
        }
        if self.files:
            figures["speaker"]["files"] = self.files.summary()
        if sweep and self.language:
            figures["language"] |= {"subsets": self.language.subsets(), "pair_cost": self.language.pair_backends()}
        return {**figures, "warnings": self.warnings, **build_warning_fields(self.warnings)}
