"""The plots of the validation report, as SVG."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit, ndtri

from voxllr.arrays import Floats
from voxllr.maths.metrics import Detection
from voxllr_training.tasks.language.evaluation import LanguageScores
from voxllr_training.tasks.speaker.evaluation import SpeakerScores

_TICKS = np.array([0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4])
_POINTS = 400


@contextmanager
def _plot(out: list[str], x: str, y: str, size: float = 4.2) -> Iterator[Axes]:
    with matplotlib.rc_context({"svg.fonttype": "none", "font.size": 9, "text.parse_math": False}):
        figure = Figure((size, size), layout="constrained")
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        axes.grid(alpha=0.25)
        yield axes
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    out.append(text.getvalue()[text.getvalue().index("<svg") :])


def _legend(axes: Axes, place: Literal["lower left", "upper center"]) -> None:
    """Labels are passed, since matplotlib would otherwise hide a file whose name begins with an underscore."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, [str(line.get_label()) for line in lines], loc=place)


def _det_plot(scored: Mapping[str, SpeakerScores], systems: Mapping[str, Floats]) -> str:
    targets, out = next(iter(scored.values())).targets, list[str]()
    curves = [(name, scores.detection, 2.0) for name, scores in scored.items()]
    with _plot(out, "False alarms", "Misses") as axes:
        for name, detection, width in (*curves, *((key, Detection(raw, targets), 0.9) for key, raw in systems.items())):
            miss, false_alarm = (ndtri(rate.clip(1e-5, 1 - 1e-5)) for rate in detection.curve)
            kept = np.unique(np.searchsorted(miss - false_alarm, np.linspace(-8, 8, _POINTS)).clip(0, len(miss) - 1))
            axes.plot(false_alarm[kept], miss[kept], label=name, linewidth=width)
        ticks, labels, limits = ndtri(_TICKS), [f"{100 * tick:g}%" for tick in _TICKS], ndtri([0.0005, 0.5])
        axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels, xlim=limits, ylim=limits)
        _legend(axes, "lower left")
    return out[0]


def tippett_curve(llrs: Floats, rising: bool) -> tuple[Floats, Floats]:
    """Values in log10, and the share of the LLRs at or below each if `rising`, or else at or above it."""
    ordered = np.sort(llrs) / np.log(10)
    values = np.unique(ordered[np.linspace(0, len(ordered) - 1, _POINTS).round().astype(int)])
    counts = ordered.searchsorted(values, "right") if rising else len(ordered) - ordered.searchsorted(values)
    return values, counts / len(ordered)


def tippett_plot(scored: Mapping[str, SpeakerScores], case: float | None = None, size: float = 4.2) -> str:
    """`case` is a natural-log LLR to mark."""
    out: list[str] = []
    with _plot(out, "log10 likelihood ratio", "Cumulative share of trials", size) as axes:
        for place, (name, scores) in enumerate(scored.items()):
            prefix, colours = (f"{name}: ", [f"C{place}"] * 2) if len(scored) > 1 else ("", ["C0", "C3"])
            values, shares = tippett_curve(scores.scores[scores.targets], rising=True)
            label = f"{prefix}same speaker"
            axes.step(np.r_[values[0], values], np.r_[0, shares], colours[0], where="post", label=label)
            values, shares = tippett_curve(scores.scores[~scores.targets], rising=False)
            label = f"{prefix}different speakers"
            axes.step(np.r_[values, values[-1]], np.r_[shares, 0], f"{colours[1]}--", where="pre", label=label)
        axes.axvline(0, color="grey", linewidth=0.8)
        if case is not None:
            axes.axvline(case / np.log(10), color="black", linewidth=2, label=f"this case: {case / np.log(10):+.2f}")
        axes.set_ylim(0, 1)
        _legend(axes, "upper center")
    return out[0]


def _bayes_plot(scored: Mapping[str, SpeakerScores]) -> str:
    odds, out = np.linspace(-7, 7, 113), list[str]()
    with _plot(out, "Prior log odds", "Normalised Bayes error") as axes:
        for place, (name, scores) in enumerate(scored.items()):
            axes.plot(odds, [scores.detection.actual_dcf(prior) for prior in expit(odds)], f"C{place}", label=name)
            axes.plot(odds, [scores.detection.min_dcf(prior) for prior in expit(odds)], f"C{place}--")
        axes.axhline(1, color="grey", linewidth=0.8, label="prior alone")
        axes.set_ylim(0, 1.3)
        _legend(axes, "upper center")
    return out[0]


def speaker_plots(scored: Mapping[str, SpeakerScores], systems: Mapping[str, Floats]) -> dict[str, str]:
    """A DET plot of them all and of the raw `systems`; Tippett and Bayes-error plots of those that are LLRs."""
    plots = {"det": _det_plot(scored, systems)}
    if ratios := {name: scores for name, scores in scored.items() if scores.calibrated}:
        plots |= {"tippett": tippett_plot(ratios), "bayes": _bayes_plot(ratios)}
    return plots


def confusion_plot(scores: LanguageScores) -> str:
    """A bubble's area is the share of a language's clips that got each answer, in the closed set."""
    known = scores.labels >= 0
    present, spoken = np.unique(scores.labels[known], return_inverse=True)
    shares = np.zeros((len(present), len(present)))
    np.add.at(shares, (spoken, scores.classes[known][:, present].argmax(axis=1)), 1 / np.bincount(spoken)[spoken])
    rows, columns = np.nonzero(shares)
    out: list[str] = []
    with _plot(out, "Answer", "Spoken", size := float(np.clip(0.14 * len(present), 4.2, 13))) as axes:
        areas = shares[rows, columns] * min(30, 55 * size / len(present)) ** 2
        axes.scatter(columns, rows, areas, np.where(rows == columns, "tab:blue", "tab:red"), alpha=0.7, linewidths=0)
        names = [scores.languages[place] for place in present]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
        axes.set(xlim=(-1, len(names)), ylim=(len(names), -1))
    return out[0]
