"""`eval --scores`."""

import json

import numpy as np
import pytest

from error_codes import raises_code
from helpers import page_text, run
from voxllr_training.reports.plots import tippett_curve
from voxllr_training.tasks.speaker.evaluation import SpeakerScores

PAIRS = [(first, second) for first in range(12) for second in range(12)]
TARGETS = np.array([first == second for first, second in PAIRS])
LLRS = np.random.default_rng(0).normal(np.where(TARGETS, 1, -1), np.sqrt(2))


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a list beside `key`, whose ids are in another Unicode form."""
    monkeypatch.chdir(tmp_path)

    def write(name, values, letter="\xe9"):
        lines = (f"{letter}{first} t{second} {value}\n" for (first, second), value in zip(PAIRS, values, strict=False))
        (tmp_path / name).write_text("".join(lines), encoding="utf-8")
        return "--scores", name

    write("key", np.where(TARGETS, "target", "nontarget"), "e\u0301")
    return write


def measure(*arguments):
    return json.loads(run("eval", *arguments, "--key", "key", "--json").stdout)


def test_each_kind_of_score_gets_the_figures_that_hold_for_it(write, tmp_path):
    given = {"llr": LLRS, "log10": LLRS / np.log(10), "similarity": np.tanh(LLRS / 9), "distance": 20 - LLRS}
    flags = [flag for kind, values in given.items() for flag in (*write(f"_<{kind}>", values), "--score-kind", kind)]
    found = measure(*flags, "--report", "r.html")
    llr, log10, *others = found["speaker"]["files"].values()
    cllr = (np.log2(1 + np.exp(-LLRS[TARGETS])).mean() + np.log2(1 + np.exp(LLRS[~TARGETS])).mean()) / 2
    assert llr["figures"]["cllr"] == pytest.approx(cllr) and log10["figures"] == pytest.approx(llr["figures"])
    assert llr["misleading"] == {"targets": np.mean(LLRS[TARGETS] < 0), "nontargets": np.mean(LLRS[~TARGETS] > 0)}
    for other in others:
        assert other["figures"]["eer"] == llr["figures"]["eer"] and other["differences"]["eer"] == [0, 0]
        assert "cllr" not in other["figures"] | other["intervals"] and other["misleading"] is None
    assert found["speaker"]["design"]["speakers"] == 12 and not found["warnings"]
    assert "_<log10>: same speaker" in page_text((tmp_path / "r.html").read_text())


def test_an_unstated_kind_is_never_assumed_in_silence(write):
    report = measure(*write("s", -np.tanh(LLRS)))
    assert report["warning_codes"][:2] == ["score_kind_assumed", "scores_inverted"]
    assert "Cllr" in report["warnings"][2]


def test_our_own_json_says_its_kind_and_may_lack_scores(write, tmp_path):
    rows = [{"enroll": f"\xe9{a}", "test": f"t{b}", "raw_score": s} for (a, b), s in zip(PAIRS, LLRS, strict=True)]
    rows[1]["raw_score"] = None
    (tmp_path / "s.json").write_text(json.dumps({"trials": rows}))
    with raises_code("missing_score", enroll="\xe90", test="t1"):
        measure("--scores", "s.json")
    found = measure("--scores", "s.json", "--partial")["speaker"]
    assert found["files"]["s.json"]["kind"] == "similarity" and found["fusion"]["nontargets"] == 131
    (tmp_path / "s.json").write_text('{"trials": [{"enroll"')
    with raises_code("invalid_score_json"):
        measure("--scores", "s.json")


def test_flags_that_would_do_nothing_are_refused(write):
    for flags, code in ((("--split", "test"), "inapplicable_flag"), (("--score-kind", "cosine"), "invalid_score_kind")):
        with raises_code(code):
            measure(*write("s", LLRS), *flags)


def test_trials_without_errors_get_no_interval_for_the_eer():
    scores = SpeakerScores(LLRS + np.where(TARGETS, 9, -9), TARGETS, np.transpose(PAIRS), {})
    assert list(scores.intervals()) == ["cllr"] and "separates all the trials" in next(scores.warnings())


@pytest.mark.parametrize("count", [7, 3000])
def test_tippett_curves_count_ties_on_a_log10_axis(count, rng):
    log10 = rng.integers(-8, 9, count) / 4
    for rising, counts in ((True, np.less_equal), (False, np.greater_equal)):
        values, shares = tippett_curve(log10 * np.log(10), rising)
        assert values == pytest.approx(np.unique(log10))
        assert shares == pytest.approx([counts(log10, value).mean() for value in np.unique(log10)])
