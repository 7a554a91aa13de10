"""The flags of `verify` that ask for a case report."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from voxllr.cli import extensions, options
from voxllr.cli.output import HTML, check_out, command_line
from voxllr.errors import InputError
from voxllr.reports.details import NO_DETAILS, CaseDetails

if TYPE_CHECKING:
    from voxllr.audio.files import AudioFile
    from voxllr.recognizer import Recognizer
    from voxllr.tasks.speaker.results import VerifyResult

Report = Annotated[Path | None, Option(help="An HTML case report to write, or a directory for case-NUMBER.html.")]
Population = Annotated[str | None, Option(help="For the report: who else the questioned speaker could be.")]
ValidationData = Annotated[str | None, Option(help="For the report: labelled audio like the case's, as for eval.")]
Calibrate = Annotated[bool, Option(help="Whether --validation also calibrates the report's ratio.")]
CaseNumber = Annotated[str | None, Option(help="For the report, which is named after it.")]
Examiner = Annotated[str | None, Option(help="For the report.")]
EnrollExhibits = Annotated[list[str] | None, Option(help="For the report: each known recording's name. Repeatable.")]
TestExhibit = Annotated[str | None, Option(help="For the report: the questioned recording's name.")]
Notes = Annotated[str | None, Option(help="For the report.")]


@dataclass(frozen=True)
class Casework:
    report: Path | None
    population: str | None
    validation: str | None
    own_sessions: bool
    calibrate: bool = True
    details: CaseDetails = NO_DETAILS

    @property
    def report_path(self) -> Path | None:
        return self.report / self.details.file_name if self.report and self.report.is_dir() else self.report

    def check(self, files: Sequence[AudioFile], ignore: Sequence[Path]) -> None:
        """What can be refused before any audio is read."""
        from voxllr.audio.files import AudioFile
        from voxllr.reports.case import check_rereadable

        if self.own_sessions and not self.validation:
            raise InputError(
                "--each-file-a-session describes the data of --validation, which is not given",
                code="missing_flag",
                flag="--validation",
            )
        if self.report_path:
            self.details.validate_exhibit_count(len(files) - 1)
            if self.report_path != self.report and self.report_path.exists():
                raise InputError(
                    f"{self.report_path} exists; to overwrite it, give that path as --report",
                    code="report_exists",
                    path=str(self.report_path),
                )
            files = [*files, *(AudioFile(str(path), path) for path in ignore)]
            check_out(self.report_path, *(Path(file.name) for file in files), flag="--report", suffixes=HTML)
            check_rereadable(files)
        elif self.population or self.validation or any(vars(self.details).values()):
            raise InputError(
                "--population, --validation and the details of a case go into a report; add --report FILE.html",
                code="missing_flag",
                flag="--report",
            )

    def write(
        self,
        recognizer: Recognizer,
        files: Sequence[AudioFile],
        ignore: Sequence[Path],
        result: VerifyResult,
        threads: int | None,
    ) -> None:
        """The report, if one is asked for. The last of the files is the questioned one."""
        from voxllr.audio.files import AudioFile
        from voxllr.reports.case import Case, SavedVoiceprint
        from voxllr.reports.pages import write_page
        from voxllr.tasks.speaker.voiceprint import Voiceprint

        if self.report_path:
            voices: list[AudioFile | SavedVoiceprint] = []
            for path, voice in zip(ignore, options.recordings(list(ignore)), strict=True):
                file = AudioFile(str(path), path)
                voices.append(SavedVoiceprint(file, voice) if isinstance(voice, Voiceprint) else file)
            case = Case.of(recognizer, files[:-1], files[-1], result, voices)
            validation = extensions.validator()(self, case, threads) if self.validation else None
            write_page(self.report_path, case.report(command_line(), self.population, validation, self.details))
            calibration = validation.calibration if validation else None
            if calibration and calibration.is_inconclusive:
                print("the report gives log10 0: the system's and the calibrated ratio disagree", file=sys.stderr)
            elif calibration and calibration.is_reported:
                print(
                    f"the report stands on the ratio calibrated on --validation: llr {calibration.llr:.4f}, "
                    f"log10 {calibration.llr / math.log(10):+.2f}",
                    file=sys.stderr,
                )
