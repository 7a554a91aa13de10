"""`voxllr fuse`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from voxllr.cli import options
from voxllr.cli.output import check_out
from voxllr.cli.scoring import warn
from voxllr.errors import InputError
from voxllr.warning_fields import build_warning_fields
from voxllr_training.commands.common import extra, refuse_flags

if TYPE_CHECKING:
    from voxllr_training.fusion.model_files import Fusion

commands = typer.Typer(help="Calibrate or fuse the scores of any systems.", no_args_is_help=True)

Scores = Annotated[list[Path], Option(help="One system's scores. Repeat for each system, always in the same order.")]
Quality = Annotated[Path | None, Option(help="A table of quality measures for each recording or trial.")]
Partial = Annotated[bool, Option("--partial", help="Leave out the trials that a score file lacks.")]


def _print_result(document: dict[str, Any], text: str, warnings: Sequence[str], as_json: bool) -> None:
    if as_json:
        print(json.dumps({**document, "warnings": warnings, **build_warning_fields(warnings)}, indent=2))
    else:
        warn(warnings)
        print(text)


def _iter_summary_lines(model: Fusion) -> Iterator[str]:
    from voxllr_training.reports.tables import align, tabulate

    if model.task == "speaker":
        yield f"{model.training.target_count:,} target and {model.training.nontarget_count:,} non-target trials"
        yield from (f"weight {system.weight:+.4g}  {system.name}" for system in model.systems)
        yield f"offset {model.offset:+.4g}"
        yield f"LLRs are bounded by {model.bounds[0]:+.2f} and {model.bounds[1]:+.2f}"
    else:
        yield f"{model.training.segment_count:,} segments of {', '.join(model.languages)}"
        yield f"log-likelihoods differ by at most {model.bound:.2f}"
    if model.training.cross_validation:
        yield align(tabulate({"cross-validated": model.training.cross_validation}))


@commands.command("train")
def train_model(
    scores: Scores,
    out: Annotated[Path, Option(help="The JSON model to write.")],
    key: Annotated[
        Path | None, Option(help="A labelled trial list, or utt2lang. Default: the first score file's labels.")
    ] = None,
    task: Annotated[Literal["speaker", "language"], Option(help="What the systems recognize.")] = "speaker",
    quality: Quality = None,
    prior: Annotated[float | None, Option(help="The target prior of the objective. Default: 0.5.")] = None,
    penalty: Annotated[float | None, Option(help="The L2 penalty. Default: chosen by cross-validation.")] = None,
    partial: Partial = False,
    as_json: options.Json = False,
) -> None:
    """Fit a calibration of one system, or a fusion of several."""
    check_out(out, key, quality, *scores)
    with extra():
        from voxllr_training.fusion.language_files import train_on_language_files
        from voxllr_training.fusion.model_files import save_fusion
        from voxllr_training.fusion.speaker_files import train_on_speaker_files
        from voxllr_training.fusion.speaker_training import DEFAULT_PRIOR

    model: Fusion
    if task == "speaker":
        prior = DEFAULT_PRIOR if prior is None else prior
        model, warnings = train_on_speaker_files(scores, key, quality, prior, penalty, partial)
    else:
        refuse_flags("is for speaker scores, not --task language", quality=quality, prior=prior is not None)
        if not key:
            raise InputError("--task language needs --key", code="missing_flag", flag="--key")
        model, warnings = train_on_language_files(scores, key, penalty, partial)
    save_fusion(model, out)
    text = "\n".join([*_iter_summary_lines(model), f"wrote {out}"])
    _print_result({"model": model.model_dump()}, text, warnings, as_json)


@commands.command("apply")
def apply_model(
    model_path: Annotated[Path, Option("--model", help="The file that `fuse train` wrote.")],
    scores: Scores,
    out: Annotated[Path, Option(help="The file of LLRs to write.")],
    output_format: Annotated[
        Literal["kaldi", "nist", "json"] | None,
        Option("--format", help="Default: kaldi; nist for languages and for trials with sides."),
    ] = None,
    trials: Annotated[
        Path | None, Option(help="The speaker trials to write, in order. Default: those of the score files.")
    ] = None,
    quality: Quality = None,
    partial: Partial = False,
) -> None:
    """Write natural-log LLRs, or language log-likelihoods, for new scores of the same systems."""
    check_out(out, model_path, trials, quality, *scores)
    with extra():
        from voxllr_training.fusion.language_files import apply_to_language_files
        from voxllr_training.fusion.model_files import load_fusion
        from voxllr_training.fusion.speaker_files import apply_to_speaker_files

    model = load_fusion(model_path)
    if model.task == "speaker":
        row_count, warnings = apply_to_speaker_files(model, scores, trials, quality, partial, output_format, out)
    else:
        refuse_flags("is for speaker scores, but the model is for languages", quality=quality, trials=trials)
        row_count, warnings = apply_to_language_files(model, scores, partial, output_format, out)
    document = {"out": str(out), "row_count": row_count}
    _print_result(document, f"wrote {row_count:,} rows to {out}", warnings, output_format == "json")
