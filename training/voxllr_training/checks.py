"""Two faults of language corpora that but-lre2009 section 7.1 found the hard way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.console import progress
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.language_codes import synonyms

_BLOCK = 512


@dataclass(frozen=True)
class Findings:
    same_language: list[list[str]]  # groups of labels
    shared_speakers: list[str]  # labels that occur in two splits
    shared_voices: list[dict[str, Any]]  # clips whose voice is also in an earlier split

    def any(self) -> bool:
        return any(vars(self).values())

    def as_text(self) -> str:
        lines = [f"one language has several labels: {', '.join(group)}" for group in self.same_language]
        lines += [f"the speaker {name} is in two splits" for name in self.shared_speakers]
        lines += [
            f"{item['path']} ({item['split']}) "
            f"sounds like {item['match']} ({item['match_split']}): llr {item['llr']:.1f}"
            for item in self.shared_voices
        ]
        return "\n".join(lines) or "no overlap between splits, and no language with two labels"


def _voiceprint(recognizer: Recognizer, clip: Clip) -> Voiceprint:
    """Of a call's first party, if it has two."""
    return recognizer.speakers.voiceprint_of(recognizer.pipeline.parties(clip.read())[0], check_voices=False)


def check_dataset(
    recognizer: Recognizer, clips: Sequence[Clip], threshold: float | None, executor: Executor
) -> Findings:
    """Voices are compared within each language. The default threshold grows with the number of comparisons."""
    groups: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    splits = defaultdict(set)
    for clip in sorted((clip for clip in clips if clip.split), key=lambda clip: (clip.split != "train", clip.split)):
        groups[clip.language][clip.split].append(clip)
        splits[clip.speaker].add(clip.split)
    voices, ceiling = [], recognizer.speakers.backend.calibration.bounds[1] - 0.5
    for by_split in progress([group for group in groups.values() if len(group) > 1], len(groups), "Comparing voices"):
        prints = {split: list(executor.map(_voiceprint, recognizer, members)) for split, members in by_split.items()}
        for earlier, later in combinations(by_split, 2):
            least = min(np.log(20 * len(prints[earlier])), ceiling) if threshold is None else threshold
            for first in range(0, len(prints[later]), _BLOCK):
                llrs = recognizer.score_matrix(prints[later][first : first + _BLOCK], prints[earlier])
                voices += [
                    {
                        "path": str(clip.path),
                        "split": later,
                        "match": str(by_split[earlier][row.argmax()].path),
                        "match_split": earlier,
                        "llr": float(row.max()),
                    }
                    for clip, row in zip(by_split[later][first:], llrs, strict=False)
                    if row.max() >= least
                ]
    shared = sorted(name for name, found in splits.items() if name and len(found) > 1)
    return Findings(synonyms(clip.language for clip in clips if clip.language), shared, voices)
