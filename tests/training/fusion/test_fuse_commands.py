"""`voxllr fuse train` and `voxllr fuse apply`."""

import json
from pathlib import Path

import numpy as np
import pytest

from error_codes import raises_code
from helpers import run
from voxllr_training.fusion import load_fusion, train_speaker_fusion

pytestmark = pytest.mark.usefixtures("score_files")
SPEAKER_SYSTEMS = "cosine.txt", "plda.txt"
LANGUAGE_SYSTEMS = "acoustic.tsv", "phonotactic.tsv"


def build_score_flags(directory, systems):
    return [flag for name in systems for flag in ("--scores", f"{directory}/{name}")]


def run_train(*flags, systems=SPEAKER_SYSTEMS, key="dev/key.txt"):
    arguments = *build_score_flags("dev", systems), "--key", key, "--out", "model.json", "--json", *flags
    return json.loads(run("fuse", "train", *arguments).stdout)


def run_language_train(*flags):
    return run_train("--task", "language", *flags, systems=LANGUAGE_SYSTEMS, key="dev/utt2lang")


def run_apply(*flags, systems=SPEAKER_SYSTEMS):
    run("fuse", "apply", *build_score_flags("eval", systems), "--model", "model.json", "--out", "out", *flags)
    return Path("out").read_text()


def edit_lines(path, edit):
    Path(path).write_text("\n".join(edit(Path(path).read_text().splitlines())) + "\n")


def load_scores(directory):
    return np.column_stack([np.loadtxt(f"{directory}/{name}", usecols=2) for name in SPEAKER_SYSTEMS])


def test_commands_equal_python_in_any_row_order():
    targets = np.loadtxt("dev/key.txt", str, usecols=2) == "target"
    speakers = np.column_stack(np.divmod(np.arange(1200), 60)) % 20
    expected = train_speaker_fusion(load_scores("dev"), targets, speakers=speakers).apply(load_scores("eval"))
    for path in "dev/cosine.txt", "eval/plda.txt":
        edit_lines(path, reversed)
    assert run_train()["warnings"] == []
    assert np.loadtxt(run_apply().splitlines(), usecols=2) == pytest.approx(expected, abs=1e-6)


def test_models_and_segments_with_equal_numbers_stay_separate_speakers():
    def renumber(line):
        model, segment, value = line.split()
        return f"{model[1:]} {(int(segment[1:]) + 1) % 60} {value}"

    for name in ("key.txt", *SPEAKER_SYSTEMS):
        edit_lines(
            f"dev/{name}",
            lambda lines: ["enroll test " + ("label" if "t" in lines[0] else "score"), *map(renumber, lines)],
        )
    assert run_train()["model"]["training"]["target_speaker_count"] == 20


@pytest.mark.parametrize("name", SPEAKER_SYSTEMS)
def test_missing_score_raises_unless_partial(name):
    for directory in "dev", "eval":
        edit_lines(f"{directory}/{name}", lambda lines: lines[1:])
    with raises_code("missing_score", file_name=f"dev/{name}", enroll="m0", test="s0"):
        run_train()
    assert run_train("--partial")["warning_codes"] == ["trials_without_score"]
    with raises_code("missing_score", file_name=f"eval/{name}", enroll="m0", test="s0"):
        run_apply()
    assert not Path("out").exists()
    assert len(run_apply("--partial").splitlines()) == 1199


@pytest.mark.parametrize(
    ("path", "line", "code"),
    [("dev/plda.txt", "m0 s0 1", "duplicate_score"), ("dev/key.txt", "m0 s0 nontarget", "conflicting_labels")],
)
def test_contradicting_rows_raise(path, line, code):
    edit_lines(path, lambda lines: [*lines, line])
    with raises_code(code, enroll="m0", test="s0"):
        run_train()


def test_wrong_systems_or_flags_raise():
    run_train("--penalty", 0.001)
    for systems, code in (
        (SPEAKER_SYSTEMS[::-1], "wrong_system_order"),
        (SPEAKER_SYSTEMS[:1], "wrong_system_count"),
        (SPEAKER_SYSTEMS[:1] * 2, "duplicate_score_file"),
    ):
        with raises_code(code):
            run_apply(systems=systems)
    with raises_code("inapplicable_flag"):
        run_apply("--quality", "eval/quality.csv")
    with raises_code("output_overwrites_input"):
        run("fuse", "apply", "--model", "model.json", "--scores", "eval/plda.txt", "--out", "model.json")


def test_scores_of_another_system_give_zero_and_warning():
    run_train(systems=["cosine.txt"])
    result = run(
        "fuse", "apply", "--model", "model.json", "--scores", "eval/plda.txt", "--out", "out", "--format", "json"
    )
    assert json.loads(result.stdout)["warning_codes"] == ["outside_training_range"]
    assert np.median([abs(row["llr"]) for row in json.loads(Path("out").read_text())["trials"]]) == 0


def test_sides_are_matched_and_written_and_trial_list_selects_rows():
    run_train(systems=["plda.txt"])
    low, high = load_fusion("model.json").apply([-20, -5])
    Path("eval/plda.txt").write_text("modelid\tsegmentid\tside\tLLR\nm\ts\ta\t-20\nm\ts\tb\t-5\nm\tt\ta\t0\n")
    Path("trials").write_text("modelid\tsegmentid\tside\nm\ts\tb\nm\ts\ta\n")
    expected = f"modelid\tsegmentid\tside\tLLR\nm\ts\tb\t{high:.6f}\nm\ts\ta\t{low:.6f}\n"
    assert run_apply("--trials", "trials", systems=["plda.txt"]) == expected


def test_id_that_is_spreadsheet_formula_raises():
    run_train(systems=["plda.txt"])
    Path("eval/plda.txt").write_text("=1+1 s -5\n")
    with raises_code("unsafe_output_id"):
        run_apply(systems=["plda.txt"])


def test_recording_table_and_trial_table_give_equal_llrs():
    run_train("--quality", "dev/quality.csv")
    with raises_code("missing_flag", flag="--quality"):
        run_apply()
    expected = run_apply("--quality", "eval/quality.csv")
    for directory in "dev", "eval":
        table = np.loadtxt(f"{directory}/quality.csv", str, delimiter=",", skiprows=1)
        values = {name: np.array([float(length), channel == "mic"]) for name, length, channel in table}
        lines = ["test enroll a b c d"]
        for enroll, test, _ in np.loadtxt(f"{directory}/key.txt", str)[::-1]:
            measures = *(values[enroll] + values[test]) / 2, *np.abs(values[enroll] - values[test])
            lines.append(" ".join([test, enroll, *map(str, measures)]))
        Path(f"{directory}/by-trial").write_text("\n".join(lines))
    run_train("--quality", "dev/by-trial")
    actual = run_apply("--quality", "eval/by-trial")
    assert np.loadtxt(actual.splitlines(), usecols=2) == pytest.approx(
        np.loadtxt(expected.splitlines(), usecols=2), abs=1e-5
    )


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("", "missing_quality"),
        ("m0,NA,mic", "invalid_number"),
        ("m0,2,radio", "unknown_category"),
        ("m0,2,5,mic", "wrong_cell_count"),
        ("m1,9,mic", "duplicate_id"),
    ],
)
def test_invalid_quality_row_raises(row, code):
    run_train("--quality", "dev/quality.csv", "--penalty", 0.01)
    edit_lines("eval/quality.csv", lambda lines: [lines[0], row, *lines[2:]])
    with raises_code(code, file_name="eval/quality.csv"):
        run_apply("--quality", "eval/quality.csv")


def test_spelling_of_categories_and_empty_columns_do_not_change_model():
    expected = run_train("--quality", "dev/quality.csv", "--penalty", 0.01)
    edit_lines(
        "dev/quality.csv",
        lambda lines: [lines[0] + ",notes", lines[1] + ".", *(line.replace("mic", "\uff2dIC") for line in lines[2:])],
    )
    assert run_train("--quality", "dev/quality.csv", "--penalty", 0.01) == expected


def test_language_tables_are_matched_by_segment_and_column():
    run_language_train()
    expected = run_apply(systems=LANGUAGE_SYSTEMS)
    for directory in "dev", "eval":
        edit_lines(f"{directory}/phonotactic.tsv", lambda lines: [lines[0], *lines[:0:-1]])
        edit_lines(
            f"{directory}/acoustic.tsv", lambda lines: [",".join(np.array(x.split())[[0, 3, 1, 2]]) for x in lines]
        )
    edit_lines("dev/utt2lang", lambda lines: ["segmentid language_code source", *(f"{line} x" for line in lines)])
    edit_lines("dev/phonotactic.tsv", lambda lines: [f"{line}\tnote" for line in lines])
    run_language_train()
    assert run_apply(systems=LANGUAGE_SYSTEMS) == expected
    decisions = run_apply("--format", "kaldi", systems=LANGUAGE_SYSTEMS).splitlines()
    assert len(set(decisions) & set(Path("eval/utt2lang").read_text().splitlines())) > 80


def test_missing_language_scores_raise():
    run_language_train()
    edit_lines("eval/acoustic.tsv", lambda lines: lines[:-1])
    with raises_code("missing_score", file_name="eval/acoustic.tsv", id="u89"):
        run_apply(systems=LANGUAGE_SYSTEMS)
    edit_lines("eval/acoustic.tsv", lambda lines: [line.rpartition("\t")[0] for line in lines])
    with raises_code("missing_column", column="fr"):
        run_apply(systems=LANGUAGE_SYSTEMS)


def test_speakers_of_language_key_limit_bound():
    edit_lines("dev/utt2lang", lambda lines: [f"{line} speaker{index % 9}" for index, line in enumerate(lines)])
    result = run_language_train()
    assert result["warning_codes"] == ["few_target_speakers"]
    assert result["model"]["bound"] == pytest.approx(np.log(31))
