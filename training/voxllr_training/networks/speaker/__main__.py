"""Train the speaker network from a packed corpus alone, on Python 3.12 or later. See docs/training.md."""

import argparse
import os
from functools import partial
from pathlib import Path

from voxllr_training.networks.speaker.trainer import Trainer, TrainingOptions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus_directory", type=Path, help="the packed corpus")
    parser.add_argument("output_directory", type=Path, help="receives the checkpoint and each phase's weights")
    parser.add_argument("--steps", type=int, help="the total number of steps")
    parser.add_argument("--minutes", type=float, help="shorten the schedule to fit this much training time")
    parser.add_argument("--initial-weights", type=Path, help="a weights file to go on from")
    parser.add_argument("--teacher", type=Path, help="a weights file to learn from")
    parser.add_argument("--workers", type=int, default=(os.cpu_count() or 1) - 1, help="processes that augment")
    arguments = parser.parse_args()
    options = TrainingOptions(
        arguments.workers, arguments.steps, arguments.minutes, arguments.initial_weights, arguments.teacher
    )
    Trainer(arguments.corpus_directory, arguments.output_directory, options, partial(print, flush=True)).run()


if __name__ == "__main__":
    main()
