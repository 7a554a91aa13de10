"""From a bundle and labelled audio to a better bundle."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from voxllr.bundle.contents import Bundle
from voxllr.errors import InputError
from voxllr.frontends.networks.embedding import Network
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import describe_data, speaker_tags
from voxllr_training.data.cache import Workshop
from voxllr_training.errors import TooLittleDataError
from voxllr_training.reports.tables import align, tabulate
from voxllr_training.tasks.language.adaptation import adapt_language_task
from voxllr_training.tasks.speaker.adaptation.bundle import EmbeddingOptions, adapt_speaker_task

# How the trials behind each task's figures differ from those of `voxllr eval`.
TRIAL_DESCRIPTIONS = {
    "speaker": "These figures use a sample of your trials: where back-ends were refitted, only pairs within a fold of "
    "speakers. `voxllr eval` pairs all speakers, so its figures differ.",
    "language": "These figures score each window, among your languages only. `voxllr eval` scores whole recordings, so "
    "its figures differ.",
}


def adapt(
    bundle: Bundle,
    clips: Sequence[Clip],
    network: Network | None,
    only: str | None,
    workshop: Workshop,
    quantise: bool = True,
    keep_embedding: bool = False,
) -> tuple[Bundle, dict[str, Any]]:
    """Adapt each task that has enough labels. Returns cross-validated figures, before and after, by task."""
    if network and (bundle.speaker is None or only == "language"):
        raise InputError(
            "--embedding needs a bundle with speaker systems, and the speaker task",
            code="embedding_requires_speaker_task",
        )
    if keep_embedding and network is None:
        raise InputError("--keep-embedding needs --embedding", code="embedding_required")
    embedding = EmbeddingOptions(network, quantise, keep_embedding) if network else None
    start, results, used, shortfalls = bundle, dict[str, Any](), set[Clip](), []
    shortfall_codes: list[str] = []
    spoken = {clip.language for clip in clips} - {""}
    for task in ("speaker", "language"):
        if only not in (None, task) or getattr(bundle, task) is None:
            continue
        try:
            if task == "speaker" and (network or any(clip.speaker for clip in clips)):
                bundle, results[task], fitted = adapt_speaker_task(bundle, clips, embedding, workshop)
            elif task == "language" and (len(spoken) > 1 or (spoken and not results)):
                bundle, results[task], fitted = adapt_language_task(bundle, clips, workshop)
            else:
                continue
            used.update(fitted)
        except TooLittleDataError as error:
            if network and task == "speaker":
                raise
            shortfalls.append(f"{task}s: {error}")
            shortfall_codes.append(error.code)
    if not results:
        raise TooLittleDataError(
            f"nothing can be adapted. {'; '.join(shortfalls) or 'The data has no labels for the tasks of this bundle'}",
            code="nothing_to_adapt",
            reasons=shortfalls,
            reason_codes=shortfall_codes,
        )
    for shortfall in shortfalls:
        note(f"Not adapted, {shortfall}.")
    card = start.card.model_copy(
        update={
            "description": f"Adapted from bundle {start.id}. {start.card.description}",
            "data": [
                *start.card.data,
                *(use.model_copy(update={"split": "adaptation"}) for use in describe_data(used)),
            ],
            "results": start.card.results | {task: figures["after"] for task, figures in results.items()},
            "uncalibrated_languages": sorted(
                set(start.card.uncalibrated_languages) - (spoken if "language" in results else set())
            ),
        }
    )
    return replace(bundle, card=card, fitted_speakers=start.fitted_speakers | speaker_tags(used)), results


def format_figures(results: dict[str, Any], as_json: bool, bundle_id: str) -> str:
    """Format the `results` of `adapt`, each task's with the description of its trials."""
    if as_json:
        described = {task: {**rows, "trials": TRIAL_DESCRIPTIONS[task]} for task, rows in results.items()}
        return json.dumps({**described, "bundle": bundle_id}, indent=2)
    lines = []
    for task, rows in results.items():
        table = tabulate({name.replace("_", " "): figures for name, figures in rows.items()})
        lines += [f"{task.capitalize()}, cross-validated on your data", align(table), TRIAL_DESCRIPTIONS[task], ""]
    return "\n".join(lines)
