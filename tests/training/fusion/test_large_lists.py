"""The vectorized reader gives the result, or the error, of the row-by-row reader."""

import pytest

from voxllr.errors import InputError
from voxllr.formats.trials import read_scores, read_trials
from voxllr_training.tasks.speaker import large_lists


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(large_lists, "MIN_VECTORIZED_BYTES", 0)
    monkeypatch.setattr(large_lists, "_HEAD_BYTES", 200)


def build_content(template, header="", footer=""):
    rows = (template.format(e=f"é{row % 7}", t=f"00{row % 5}x", s=row / 8 - 2, side="ab"[row % 2]) for row in range(40))
    return (header + "".join(rows) + footer).encode()


def is_known(cell):
    return cell.startswith(("é", "00"))


def get_outcome(read, content, *arguments):
    try:
        trials = read(content, "list", *arguments)
    except InputError as error:
        return error.code, error.parameters
    return trials.enrolments, trials.tests, trials.pairs.tolist(), trials.labels.tolist(), trials.scores.tolist()


@pytest.mark.parametrize(
    "content",
    [
        build_content("{e} {t} {s}\n"),
        build_content("{s} {e} {t}\r\n", "\ufeff", "\r\n\r\n"),
        build_content("{e} {t} {s} target\n"),
        build_content("{e}\t{t}\t{side}\t{s}\n", "modelid\tsegmentid\tside\tLLR\n"),
        build_content("x,{t},{e},{s}\n", "Results\n\nnote,test,enroll,score\n"),
    ],
    ids=["kaldi", "voxceleb", "labelled", "nist", "titled"],
)
def test_regular_scores_are_read_without_row_reader(content, monkeypatch):
    monkeypatch.delattr(large_lists, "read_scores")
    assert get_outcome(large_lists.read_score_list, content) == get_outcome(read_scores, content)


@pytest.mark.parametrize("template", ["{e} {t} imp\n", "1 {e} {t}\n", "{e} {t} {side} target\n", "{e} f {t} target\n"])
def test_regular_key_is_read_without_row_reader(template, monkeypatch):
    monkeypatch.delattr(large_lists, "read_trials")
    content = build_content(template)
    assert get_outcome(large_lists.read_trial_list, content, is_known) == get_outcome(read_trials, content, is_known)


@pytest.mark.parametrize(
    "footer",
    [
        *(
            "a b nan",
            "a b 1e999",
            "a b 1,5",
            "a b",
            "a b 1 target",
            "a  b 1",
            "\na b 1",
            "# b 1",
            '"a" b 1',
            "a\tc b 1",
        ),
        *(
            "a\xa0c b 1",
            "\ufeffa b 1",
            "\u200b b 1",
            "enroll test score",
            "a b 1\rc d 2",
            "a\0 b 1",
            "a b 1 ",
            "a b 0x1",
        ),
    ],
)
def test_irregular_last_row_has_same_outcome(footer):
    content = build_content("{e} {t} {s}\n", footer=footer)
    assert get_outcome(large_lists.read_score_list, content) == get_outcome(read_scores, content)
