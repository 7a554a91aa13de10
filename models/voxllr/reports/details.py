"""What the examiner states about a case. None of it changes a number."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from voxllr.errors import InputError

MAX_NAME_LENGTH = 200
MAX_NOTES_LENGTH = 20_000
_MAX_STEM_LENGTH = 50  # characters of up to 4 bytes, within the 255 bytes of a file name


@dataclass(frozen=True)
class CaseDetails:
    case_number: str | None = None
    examiner: str | None = None
    enroll_exhibits: Sequence[str] = ()  # none, or a name for each known recording
    test_exhibit: str | None = None
    notes: str | None = None

    @property
    def file_name(self) -> str:
        """The name of the report's file, which is valid on any system and has no directory part."""
        words = re.findall(r"\w+", unicodedata.normalize("NFC", self.case_number or ""))
        return f"case-{'-'.join(words)[:_MAX_STEM_LENGTH] or 'report'}.html"

    def validate_exhibit_count(self, known_count: int) -> None:
        if (name_count := len(self.enroll_exhibits)) not in (0, known_count):
            raise InputError(
                f"enroll_exhibit was given {name_count} times for {known_count} known recordings; name each in order",
                code="exhibit_count_mismatch",
                name_count=name_count,
                recording_count=known_count,
            )


NO_DETAILS = CaseDetails()
