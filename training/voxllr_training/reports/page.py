"""One self-contained HTML validation report."""

from collections.abc import Mapping
from typing import Any

from voxllr.reports.pages import render
from voxllr_training.reports.evaluation import Evaluation
from voxllr_training.reports.plots import confusion_plot, speaker_plots
from voxllr_training.reports.tables import remarks, task_tables


def evaluation_page(evaluation: Evaluation, summary: Mapping[str, Any]) -> str:
    plots = {}
    if evaluation.files:
        plots["speaker"] = speaker_plots(evaluation.files.scores, {})
    elif evaluation.speaker:
        plots["speaker"] = speaker_plots({"fusion": evaluation.speaker}, evaluation.speaker.systems)
    if evaluation.language:
        plots["language"] = {"confusions": confusion_plot(evaluation.language)}
    return render(
        "voxllr_training.reports", "evaluation.html", summary=summary, plots=plots, tables=task_tables, remarks=remarks
    )
