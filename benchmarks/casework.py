"""A case with wideband known audio and a GSM questioned recording, validated and calibrated on 12 men.

Needs FFmpeg with libgsm. The case is a same-speaker pair of a thirteenth man. VOXLLR_BUNDLE chooses the bundle.
"""

import argparse
import math
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import voxllr
from voxllr.audio.files import AudioFile
from voxllr.reports.case import Case
from voxllr.reports.pages import write_page
from voxllr.runtime.parallel import Executor
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.validate import validate

SPEAKER_COUNT = 12
KNOWN_COUNT = 2
QUESTIONED_COUNT = 3


def encode_gsm(clip: Clip, directory: Path) -> Clip:
    path = directory / f"{clip.speaker}-{clip.session}-{clip.path.stem}.wav"
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip.path, "-ar", "8000", "-c:a", "libgsm_ms", path], check=True)
    return replace(clip, path=path, role="questioned")


def assign_roles(clips: Sequence[Clip], directory: Path) -> list[Clip]:
    """Return known clips of one speaker's first session and questioned clips of the others; none for one session."""
    known = [replace(clip, role="known") for clip in clips if clip.session == clips[0].session][:KNOWN_COUNT]
    questioned = [clip for clip in clips if clip.session != clips[0].session][:QUESTIONED_COUNT]
    return [*known, *(encode_gsm(clip, directory) for clip in questioned)] if questioned else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="Labelled data with the corpus librispeech and the split test.")
    parser.add_argument("--report", type=Path, help="An HTML case report to write.")
    arguments = parser.parse_args()
    clips_by_speaker = defaultdict(list)
    for clip in select(read_dataset(arguments.manifest), corpus="librispeech", split="test", gender="m"):
        clips_by_speaker[clip.speaker].append(clip)
    recognizer = voxllr.load(threads=1)
    with TemporaryDirectory() as directory:
        speakers = list(filter(None, (assign_roles(clips, Path(directory)) for clips in clips_by_speaker.values())))
        known, *_, questioned = (AudioFile(clip.path.name, clip.path) for clip in speakers[SPEAKER_COUNT])
        case = Case.of(recognizer, [known], questioned, recognizer.verify(known, questioned))
        validation = validate(case, [clip for clips in speakers[:SPEAKER_COUNT] for clip in clips], "men", Executor())
    calibration = validation.calibration
    assert calibration
    print(f"bundle {recognizer.bundle.id}: {validation.figures['design']}")
    for name, figures, llr in (
        ("system", validation.figures, calibration.system_llr),
        ("calibrated", calibration.figures, calibration.llr),
    ):
        print(
            f"{name}: Cllr {figures['fusion']['cllr']:.3f}, minCllr {figures['fusion']['min_cllr']:.3f}, misleading "
            f"{figures['misleading']['targets']:.1%} of targets and {figures['misleading']['nontargets']:.1%} of "
            f"non-targets, the case's log10 LR {llr / math.log(10):+.2f}"
        )
    if arguments.report:
        write_page(arguments.report, case.report("benchmarks.casework", "Men who read English aloud", validation))


if __name__ == "__main__":
    main()
