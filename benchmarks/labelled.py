"""The accuracy benchmarks on any labelled audio. VOXLLR_BUNDLE chooses the bundle."""

import argparse
from pathlib import Path

from benchmarks.accuracy import language_rows, speaker_rows
from benchmarks.common import row
from voxllr.errors import VoxllrError
from voxllr.runtime.parallel import one_blas_thread
from voxllr_training.commands.common import DATA_HELP, read_clips
from voxllr_training.tasks.speaker.design import Design


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--split", help="Only rows of these splits.")
    parser.add_argument("--label", choices=["speaker", "language"], help="What folder names mean. Default: guessed.")
    parser.add_argument("--each-file-a-session", action="store_true", help="Files without one were recorded apart.")
    asked = parser.parse_args()
    one_blas_thread()
    try:
        clips = read_clips(asked.data, asked.label, asked.each_file_a_session, asked.split)
        if fault := Design.all_pairs(clips).fault:
            print(f"Speakers are not measured: {fault}.")
        else:
            row("condition", "EER", "Cllr", "minCllr", "DCF08", "minDCF08", "targets")
            speaker_rows([clip for clip in clips if clip.speaker], {})
        if len({clip.language for clip in clips} - {""}) > 1:
            language_rows(Path(asked.data).name, clips)
    except VoxllrError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
