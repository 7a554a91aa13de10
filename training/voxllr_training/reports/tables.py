"""An evaluation summary as rows of text, for the terminal and for the report."""

from collections.abc import Iterator, Mapping
from typing import Any

_COLUMNS = {
    "eer": ("EER", "{:.2%}"),
    "cavg": ("Cavg", "{:.2%}"),
    "min_cavg": ("C*avg", "{:.2%}"),
    "open_set_cavg": ("open-set Cavg", "{:.2%}"),
    "cllr": ("Cllr", "{:.3f}"),
    "min_cllr": ("minCllr", "{:.3f}"),
    "actual_dcf_sre08": ("DCF08", "{:.3f}"),
    "min_dcf_sre08": ("minDCF08", "{:.3f}"),
    "actual_dcf_sre21": ("DCF21", "{:.3f}"),
    "min_dcf_sre21": ("minDCF21", "{:.3f}"),
    "actual_worst_pairs": ("worst pairs", "{:.1%}"),
    "min_worst_pairs": ("min worst pairs", "{:.1%}"),
    "accuracy": ("accuracy", "{:.1%}"),
    "targets": ("targets", "{:,}"),
    "nontargets": ("non-targets", "{:,}"),
    "languages": ("languages", "{:,}"),
    "clips": ("clips", "{:,}"),
}


def tabulate(rows: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header row, then one for each set of figures."""
    keys = [key for key in _COLUMNS if any(key in figures for figures in rows.values())]
    body = (
        [name, *(_COLUMNS[key][1].format(figures[key]) if key in figures else "" for key in keys)]
        for name, figures in rows.items()
    )
    return [["", *(_COLUMNS[key][0] for key in keys)], *body]


def task_tables(figures: Mapping[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    if files := figures.get("files"):
        yield "Scores as given", tabulate({f"{name} ({file['kind']})": file["figures"] for name, file in files.items()})
        alone = {name: file["recalibrated"] for name, file in files.items()}
    else:
        yield "The bundle, as it answers", tabulate({"fusion": figures["fusion"]})
        alone = figures["systems"]
    if alone:
        yield "Each system alone, calibrated on this data", tabulate(alone)
    for key, title in (("conditions", "Conditions"), ("subsets", "Best fusion of each size")):
        if figures.get(key):
            yield title, tabulate(figures[key])


def _ranges(intervals: Mapping[str, list[float]]) -> str:
    return ", ".join(
        f"{_COLUMNS[key][0]} {' to '.join(map(_COLUMNS[key][1].format, ends))}" for key, ends in intervals.items()
    )


def _uncertainty(figures: Mapping[str, Any]) -> Iterator[str]:
    if rates := figures.get("misleading"):
        yield "Misleading evidence: {targets:.1%} of targets and {nontargets:.1%} of non-targets.".format(**rates)
    if figures["intervals"]:
        yield f"95% intervals, resampling speakers: {_ranges(figures['intervals'])}."
    else:
        yield "No intervals: the data has too few speakers, or too few errors."
    if figures.get("differences"):
        yield f"95% intervals of the difference from the first file: {_ranges(figures['differences'])}."


def remarks(figures: Mapping[str, Any]) -> Iterator[str]:
    if design := figures.get("design"):
        held = (
            "; {sessions:,} known sessions; {recordings:,} recordings".format(**design) if "sessions" in design else ""
        )
        yield f"{design['speakers']:,} speakers, {design['target_speakers']:,} with same-speaker trials{held}."
        yield f"Pairing: {design['pairing']}"
    if files := figures.get("files"):
        yield from (f"{name}: {remark}" for name, file in files.items() for remark in _uncertainty(file))
    else:
        yield from _uncertainty(figures)
    if costs := figures.get("pair_cost"):
        yield "Mean pair cost: {multiclass:.2%} with one back-end, {per_pair:.2%} with one a pair.".format(**costs)


def align(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
        for row in table
    )


def as_text(summary: Mapping[str, Any]) -> str:
    parts = []
    for task in ("speaker", "language"):
        if task in summary:
            parts += [
                f"{task.capitalize()}: {title.lower()}\n{align(table)}" for title, table in task_tables(summary[task])
            ]
            parts.append("\n".join(remarks(summary[task])))
    made = (f"{key}: {value}" for key, value in summary["provenance"].items() if key not in ("command", "date"))
    return "\n\n".join([*parts, "\n".join(made), *(f"Warning: {warning}." for warning in summary["warnings"])])
