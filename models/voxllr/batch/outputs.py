"""Scores as JSON, or in the Kaldi and NIST text layouts. Ids are echoed unchanged, in input order."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from voxllr.batch.columns import Column
from voxllr.batch.failures import Failure
from voxllr.batch.languages import named
from voxllr.batch.results import TrialResults
from voxllr.bundle.packing import adapter
from voxllr.errors import InputError
from voxllr.formats.output_ids import replace_spaces, validate_output_ids
from voxllr.formats.trials import Mention
from voxllr.segmentation.turns import Diarization
from voxllr.tasks.language.results import LanguageResult
from voxllr.tasks.speaker.comparison import STATUSES
from voxllr.warning_fields import build_warning_fields

Format = Literal["json", "kaldi", "nist"]

_CHUNK = 1 << 15


def _validate_complete(problems: Iterable[InputError], layout: Format, partial: bool) -> None:
    """Raise the first of `problems`, the reasons for missing rows, unless `partial` is set."""
    if not partial and (errors := list(problems)):
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        parameters = errors[0].parameters | {"format": layout, "failure_count": len(errors)}
        raise InputError(
            f"{errors[0]}{more}. The {layout} format cannot say so: use json, or set partial to leave such rows out",
            code=errors[0].code,
            **parameters,
        )


def _iter_trial_errors(scored: TrialResults[Any], column: Column) -> Iterator[InputError]:
    """Yield an error for each failed file or model, then for each other trial that has no value."""
    yield from (failure.to_error() for failure in scored.failures)
    trials = scored.trials
    for row in np.flatnonzero(scored.usable & ~column.present):
        enroll = trials.enrolments[trials.pairs[0, row]].id
        test = trials.tests[trials.pairs[1, row]].id
        status = STATUSES[scored.statuses[row]]
        message = f"the trial {enroll} {test} has no raw score: {status}"
        yield InputError(message, code="no_raw_score", enroll=enroll, test=test, status=status)


def write_trials(
    scored: TrialResults[Any], layout: Format, bundle: str, partial: bool = False, column: Column | None = None
) -> Iterator[str]:
    """Pieces of text. Whatever can go wrong does so in this call, before the first piece."""
    trials, column = scored.trials, column or Column.of(scored)
    if layout == "json":
        left_out = [{"enroll": model, **vars(item)} for model, item in scored.without_speech]
        source = {"bundle": bundle} | ({"system": column.system} if column.system else {})
        notes = {"metrics": column.metrics, "enroll_without_speech": left_out, "warnings": scored.warnings}
        return _trials_json(scored, column, source | notes | build_warning_fields(scored.warnings))
    _validate_complete(_iter_trial_errors(scored, column), layout, partial)
    validate_output_ids((mention.id for mention in (*trials.enrolments, *trials.tests)), layout)
    gap = " " if layout == "kaldi" else "\t"
    optional_names = ("side", "party", "segments") if layout == "nist" else ()
    names = [name for name in optional_names if any(getattr(mention, name) for mention in trials.tests)]
    head = "" if layout == "kaldi" else gap.join(["modelid", "segmentid", *names, column.title]) + "\n"
    tests = ["".join(getattr(mention, name) + gap for name in ("id", *names)) for mention in trials.tests]
    return _trials_text(scored, column, head, [mention.id + gap for mention in trials.enrolments], tests)


def _fill(template: str, *columns: np.ndarray) -> str:
    """The template once for each row, formatted in a single call."""
    cells = np.empty((len(columns[0]), len(columns)), object)
    for place, column in enumerate(columns):
        cells[:, place] = column
    return template * len(cells) % tuple(cells.ravel().tolist())


def _trials_text(
    scored: TrialResults[Any], column: Column, head: str, enrolments: list[str], tests: list[str]
) -> Iterator[str]:
    yield head
    names = np.array(enrolments, object), np.array(tests, object)
    for first in range(0, len(scored.llrs), _CHUNK):
        rows = first + np.flatnonzero(column.present[first : first + _CHUNK])
        yield _fill(
            f"%s%s{column.pattern}\n",
            *(side[at] for side, at in zip(names, scored.trials.pairs[:, rows], strict=True)),
            column.values[rows],
        )


def _failure_json(item: object) -> str:
    """Return the JSON of a failure from the value of `status` onward, without the closing brace."""
    if not isinstance(item, Failure):
        return ""
    return json.dumps(vars(item), separators=(",", ":")).removeprefix('{"status":').removesuffix("}")


def _format_test_json(mention: Mention) -> str:
    """Return the JSON of a trial from the value of `test` to the last field that identifies the test recording."""
    fields = {"side": mention.side, "segments": mention.segments}
    return json.dumps(mention.id) + "".join(f',"{name}":{json.dumps(text)}' for name, text in fields.items() if text)


def _trials_json(scored: TrialResults[Any], column: Column, head: dict[str, Any]) -> Iterator[str]:
    trials = scored.trials
    yield json.dumps(head)[:-1] + ', "trials": ['
    enrolments = np.array([json.dumps(mention.id) for mention in trials.enrolments], object)
    tests = np.array(list(map(_format_test_json, trials.tests)), object)
    states = np.array([f'"{status}"' for status in STATUSES], object)
    parties = np.array(["", *(f',"party":{number}' for number in range(1, scored.parties.max() + 1))], object)
    failures = [np.array(list(map(_failure_json, side)), object) for side in (scored.enrolments, scored.tests)]
    for first in range(0, len(trials), _CHUNK):
        part = slice(first, first + _CHUNK)
        enrolled, tested = trials.pairs[:, part]
        values = np.array(_fill(f"{column.pattern} ", column.values[part]).split(), object)
        status, failed = states[scored.statuses[part]], ~scored.usable[part]
        causes = failures[0][enrolled[failed]], failures[1][tested[failed]]
        values[~column.present[part]], status[failed] = "null", np.where(causes[0] != "", *causes)
        template = f',\n{{"enroll":%s,"test":%s%s,"{column.key}":%s,"status":%s}}'
        text = _fill(template, enrolments[enrolled], tests[tested], parties[scored.parties[part]], values, status)
        yield text if first else text[1:]
    yield "\n]}\n"


def without_defaults(result: Any) -> dict[str, Any]:
    """A result's fields, without those that hold their defaults."""
    return adapter(result.__class__).dump_python(result, exclude_defaults=True)


def as_json(result: Any) -> str:
    return json.dumps(without_defaults(result), separators=(",", ":"))


def describe_language(name: str, result: LanguageResult) -> str:
    """Lines for a person to read."""
    ranked = (f"{score.language} posterior {score.posterior:.3f} llr {score.llr:.4f}" for score in result.scores[:3])
    lines = [f"{name}: {'; '.join(ranked) or result.status}"]
    for entry in result.timeline or ():
        channel = f" channel {entry.channel}" if entry.channel else ""
        lines.append(
            f"  {entry.start:.1f} to {entry.end:.1f} s{channel}: {entry.language} posterior {entry.posterior:.3f}"
        )
    lines += [f"  party {party.party}: {party.language}" for party in result.parties or ()]
    return "\n".join(lines) + "\n"


def rttm_id(name: str) -> str:
    """RTTM has no quoting, so a recording's id is its file's stem with `_` in place of spaces."""
    return replace_spaces(PurePath(name).stem)


def check_rttm_ids(names: Iterable[str]) -> None:
    """The turns of two files with one id would read as one recording's."""
    seen: dict[str, str] = {}
    for name in names:
        if (stem := rttm_id(name)) in seen:
            raise InputError(
                f"{seen[stem]} and {name} would both have the id {stem!r}; rename one, or use json",
                code="duplicate_id",
                id=stem,
                file_names=[seen[stem], name],
            )
        seen[stem] = name
    validate_output_ids(seen, "rttm")


def write_rttm(name: str, found: Diarization, channel: str | None = None) -> str:
    """`channel` is the one that was read, if not all were."""
    stem = rttm_id(name)
    validate_output_ids([stem], "rttm")
    channels = {party.party: party.channel or channel or 1 for party in found.parties}
    return "".join(
        f"SPEAKER {stem} {channels[turn.party]} {turn.start:.2f} {turn.end - turn.start:.2f} "
        f"<NA> <NA> {turn.party} <NA> <NA>\n"
        for turn in found.turns
    )


def write_languages(
    names: Sequence[str],
    results: Iterable[LanguageResult | Failure],
    candidates: Sequence[str],
    layout: Format,
    bundle: str,
    partial: bool = False,
) -> list[str]:
    """`kaldi` is an utt2lang file. `nist` has a log-likelihood for each candidate: all 0 if there is no speech."""
    if layout == "json":
        entries = [as_json(named(name, result)) for name, result in zip(names, results, strict=True)]
        return [
            f'{{"bundle": "{bundle}", "results": [',
            *(",\n"[not at :] + entry for at, entry in enumerate(entries)),
            "\n]}\n",
        ]
    validate_output_ids([*names, *candidates], layout)
    lines = ["\t".join(["segmentid", *candidates]) + "\n"] if layout == "nist" else []
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Failure):
            _validate_complete([result.to_error()], layout, partial)
        elif layout == "kaldi" and result.language is None:
            error = InputError(f"{name}: insufficient speech", code="insufficient_speech", file_name=name)
            _validate_complete([error], layout, partial)
        elif layout == "kaldi":
            lines.append(f"{name} {result.language}\n")
        else:
            likelihoods = {score.language: score.log_likelihood for score in result.scores}
            lines.append("\t".join([name, *(f"{likelihoods.get(language, 0):.4f}" for language in candidates)]) + "\n")
    return lines
