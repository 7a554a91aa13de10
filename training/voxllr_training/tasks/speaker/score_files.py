"""Files of speaker scores, from any toolkit, lined up with one key."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from voxllr.arrays import Bools, Floats
from voxllr.errors import CodedWarning, InputError
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import decode, read_bytes
from voxllr.formats.trials import Mention, TrialList
from voxllr_training.tasks.speaker.bootstrap import interval
from voxllr_training.tasks.speaker.evaluation import SpeakerScores
from voxllr_training.tasks.speaker.keys import LINKED, infer_speakers, key_targets
from voxllr_training.tasks.speaker.large_lists import read_score_list, read_trial_list
from voxllr_training.tasks.speaker.matching import align_scores

# For each kind of score, the factor that makes it rise with likeness, and whether it is then a natural-log LLR.
KINDS = {"llr": (1.0, True), "log10": (math.log(10), True), "similarity": (1.0, False), "distance": (-1.0, False)}
_OWN_KINDS = {"llr": "llr", "raw_score": "similarity"}  # by the key in voxllr's JSON
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


def _read_json(text: str, name: str) -> tuple[TrialList, str]:
    """What `voxllr score` and `/v1/trials` write, and its kind. A trial without a score has NaN."""
    try:
        rows = json.loads(text)["trials"]
        [key] = _OWN_KINDS.keys() & rows[0].keys()
        enrolments: dict[Mention, int] = {}
        tests: dict[Mention, int] = {}
        pairs = [
            (
                enrolments.setdefault(Mention(str(row["enroll"]), "", 0), len(enrolments)),
                tests.setdefault(
                    Mention(str(row["test"]), str(row.get("side") or ""), 0, segments=str(row.get("segments") or "")),
                    len(tests),
                ),
            )
            for row in rows
        ]
        scores = np.array([row[key] for row in rows], float)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{name} is not the JSON that `voxllr score --format json` writes, or is cut short",
            code="invalid_score_json",
            file_name=name,
        ) from error
    listed = TrialList(name, list(enrolments), list(tests), np.transpose(pairs), np.full(len(rows), -1), scores)
    return listed, _OWN_KINDS[key]


@dataclass(frozen=True, eq=False)
class ScoreFile:
    listed: TrialList
    stated: str | None  # its kind

    @classmethod
    def read(cls, path: Path, kind: str | None = None) -> ScoreFile:
        if kind is not None and kind not in KINDS:
            raise InputError(
                f"the kind of score must be one of {', '.join(KINDS)}, not {kind!r}",
                code="invalid_score_kind",
                value=kind,
                kinds=list(KINDS),
            )
        content = read_bytes(path)
        if not _JSON_START.match(content):
            return cls(read_score_list(content, str(path)), kind)
        listed, own = _read_json(decode(content, str(path)), str(path))
        if kind not in (None, own):
            raise InputError(
                f"{path} holds scores of the kind {own}, not {kind}",
                code="score_kind_mismatch",
                file_name=str(path),
                value=kind,
                expected=own,
            )
        return cls(listed, own)

    @property
    def kind(self) -> str:
        return self.stated or "llr"

    def scores_for(self, key: TrialList, partial: bool) -> Floats:
        """In the key's order, and rising with likeness. With `partial`, NaN stands for a missing score."""
        return KINDS[self.kind][0] * align_scores(self.listed, key, partial)

    def warnings(self, scores: Floats, targets: Bools) -> Iterator[str]:
        name = self.listed.name
        if self.stated is None:
            hint = ", though they lie between -1 and 1 as cosines do" if np.abs(scores).max() <= 1 else ""
            yield CodedWarning(
                f"{name}: its scores are taken to be natural-log LLRs{hint}; say what they are with --score-kind",
                code="score_kind_assumed",
                file_name=name,
            )
        if np.median(scores[targets]) < np.median(scores[~targets]):
            yield CodedWarning(
                f"{name}: read as the kind {self.kind}, its scores make strangers more alike than targets; "
                "check --score-kind",
                code="scores_inverted",
                file_name=name,
                kind=self.kind,
            )


def read_key(key_file: Path, scored: TrialList) -> TrialList:
    """Read the trial list `key_file`. The ids of `scored` identify its layout."""
    known_ids = {normalize_id(mention.id) for mention in (*scored.enrolments, *scored.tests)}
    return read_trial_list(read_bytes(key_file), str(key_file), lambda written: normalize_id(written) in known_ids)


@dataclass(frozen=True, eq=False)
class ScoreFiles:
    """Each file's scores for the same trials."""

    scores: dict[str, SpeakerScores]
    kinds: dict[str, str]
    warnings: list[str]

    @classmethod
    def read(
        cls, paths: Sequence[Path], key_file: Path | None = None, kinds: Sequence[str] = (), partial: bool = False
    ) -> ScoreFiles:
        """`kinds` has none, one for all the files, or one for each. Without a key, the first file's labels serve."""
        if len(kinds) not in (0, 1, len(paths)):
            raise InputError(
                f"give --score-kind once, or once for each of the {len(paths)} files of scores",
                code="wrong_score_kind_count",
                kind_count=len(kinds),
                file_count=len(paths),
            )
        if len(set(paths)) < len(paths):
            raise InputError("a file of scores is given twice", code="duplicate_score_file")
        files = {
            str(path): ScoreFile.read(path, kinds[place % len(kinds)] if kinds else None)
            for place, path in enumerate(paths)
        }
        key = files[str(paths[0])].listed
        if key_file:
            key = read_key(key_file, key)
        targets = key_targets(key, "" if key_file else "; give --key")
        columns = {name: file.scores_for(key, partial) for name, file in files.items()}
        kept = ~np.isnan(np.stack(list(columns.values()))).any(axis=0)
        speakers, targets = infer_speakers(key, targets)[:, kept], targets[kept]
        if targets.all() or not targets.any():
            raise InputError(
                f"of the trials of {key.name}, no target or no non-target has a score in every file",
                code="missing_trial_class",
                file_name=key.name,
            )
        warnings: list[str] = []
        if missing_count := int((~kept).sum()):
            message = f"{missing_count:,} trials lack a score and are left out, which may flatter"
            warnings.append(CodedWarning(message, code="trials_without_score", trial_count=missing_count))
        design, scores = {"pairing": f"The trials of {Path(key.name).name}. {LINKED}"}, {}
        for name, file in files.items():
            column, systems = columns[name][kept], {"recalibrated": columns[name][kept]}
            scores[name] = SpeakerScores(column, targets, speakers, design, systems, calibrated=KINDS[file.kind][1])
            warnings += file.warnings(column, targets)
        return cls(scores, {name: file.kind for name, file in files.items()}, warnings)

    @property
    def first(self) -> SpeakerScores:
        return next(iter(self.scores.values()))

    def summary(self) -> dict[str, Any]:
        """Each file's figures, with the intervals of its differences from the first file's."""
        found = {}
        for name, scores in self.scores.items():
            own, rival = scores.summary(), {} if scores is self.first else self.first.draws
            found[name] = {
                "kind": self.kinds[name],
                "figures": own["fusion"],
                "recalibrated": own["systems"]["recalibrated"],
                "misleading": own["misleading"],
                "intervals": own["intervals"],
                "differences": {key: interval(scores.draws[key] - rival[key]) for key in scores.draws if key in rival},
            }
        return found
