"""Training a back-end on precomputed embeddings, and scoring trial lists with it."""

import json
import re

import numpy as np
import pytest

import voxllr
from embedding_data import DIMENSION, compute_true_llrs, draw_embeddings, write_text
from error_codes import raises_code
from helpers import ROOT, SAMPLES, run
from voxllr.bundle.folder import EMBEDDED, write_bundle
from voxllr.maths.metrics import Detection
from voxllr_service.app import start_up
from voxllr_service.settings import ServiceSettings
from voxllr_training.tasks.speaker.embedding_backend import train_backend

TEST_VECTORS, TEST_SPEAKERS, _ = draw_embeddings(100, seed=1)
SHIFTED_VECTORS = TEST_VECTORS + np.r_[np.tile([4, -4], 5), np.zeros(6)]  # an unseen channel


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundle")
    write_bundle(train_backend(*draw_embeddings(300, seed=0)), directory)
    return directory


@pytest.fixture(scope="module")
def backend(bundle):
    return voxllr.load_backend(bundle)


@pytest.fixture
def score_list(bundle, tmp_path):
    """Return a function that scores a list's text on `TEST_VECTORS`, whose ids are u0, u1 and so on."""

    def score_list(text, *flags, vectors=TEST_VECTORS, ids=None, status=0):
        ids = ids or [f"u{row}" for row in range(len(vectors))]
        np.savez(tmp_path / "x.npz", ids=ids, embeddings=vectors[: len(ids)])
        trials = write_text(tmp_path / "trials", text)
        return run("score", trials, "--embeddings", tmp_path / "x.npz", "--bundle", bundle, *flags, status=status)

    return score_list


def parse_scores(result):
    return [float(line.split()[-1]) for line in result.stdout.splitlines()]


def test_llrs_of_new_speakers_are_calibrated_and_near_true_cost(backend):
    targets = (TEST_SPEAKERS[::2, None] == TEST_SPEAKERS[1::2]).ravel()
    sides = TEST_VECTORS[::2], TEST_VECTORS[1::2]
    optimal = Detection(compute_true_llrs(*sides).ravel(), targets).summary()
    figures = Detection(backend.score_matrix(*sides).ravel(), targets).summary()
    cosine = Detection(backend.score_matrix(*sides, system="cosine").ravel(), targets).summary()
    # Length normalisation discards information in Gaussian data, and 225 speakers leave estimation error.
    assert optimal["cllr"] < figures["cllr"] < optimal["cllr"] + 0.15
    assert figures["cllr"] < figures["min_cllr"] + 0.03
    assert figures["eer"] < cosine["eer"] / 2


def test_llrs_of_multiple_enrollments_are_calibrated_and_more_accurate(backend):
    groups = TEST_VECTORS.reshape(100, 4, DIMENSION)
    single, multiple = (
        Detection(backend.score_matrix(groups[:, :count], groups[:, 3]).ravel(), np.eye(100, dtype=bool).ravel())
        for count in (1, 3)
    )
    assert multiple.summary()["cllr"] < 0.9 * single.summary()["cllr"]
    assert multiple.summary()["cllr"] < multiple.summary()["min_cllr"] + 0.05


def test_dev_and_test_rows_do_not_change_systems():
    vectors, speakers, sessions = draw_embeddings(60, seed=0)
    splits = np.array(["train", "dev", "test"])[speakers % 3]
    changed = np.where((splits == "train")[:, None], vectors, draw_embeddings(60, seed=2)[0])
    first, second = (
        train_backend(array, speakers, sessions, splits=splits).models.score_matrix(vectors[:3], vectors, "plda")
        for array in (vectors, changed)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("layout", ["paths", "ids", "kaldi"])
def test_command_trains_same_bundle_as_python_without_audio(layout, tmp_path):
    vectors, speakers, sessions = draw_embeddings(44, seed=0)
    ids = [f"u{row:03}" for row in range(len(vectors))]
    rows = list(zip(ids, speakers, sessions, strict=True))
    np.savez(tmp_path / "x.npz", ids=ids, embeddings=vectors)
    if layout == "kaldi":
        data = tmp_path
        write_text(data / "utt2spk", "".join(f"{name} {speaker}\n" for name, speaker, _ in rows))
        write_text(data / "segments", "".join(f"{name} {session} 0 1\n" for name, _, session in rows))
    else:
        header, template = ("id", "{},{},{}\n") if layout == "ids" else ("path", "audio/{}.wav,{},{}\n")
        lines = [template.format(*row) for row in [*rows, ("absent", 0, 0)]]
        data = write_text(tmp_path / "labels.csv", f"{header},speaker,session\n{''.join(lines)}")
    flags = "--embeddings", tmp_path / "x.npz", "--data", data, "--out", tmp_path / "out", "--json"
    reply = json.loads(run("backend", "train", *flags).stdout)
    assert reply["bundle"] == train_backend(vectors, speakers, sessions).id
    assert json.loads(run("inspect", tmp_path / "out", "--json").stdout)["speaker_systems"] == ["plda", "cosine"]


def test_unsupported_training_data_raises_its_code():
    vectors, speakers, sessions = draw_embeddings(44, seed=0)
    with raises_code("too_few_training_speakers", value=6):
        train_backend(vectors[:32], speakers[:32], sessions[:32])
    with raises_code("too_few_calibration_speakers"):
        train_backend(vectors[:80], speakers[:80], sessions[:80])
    with raises_code("no_target_trials"):
        train_backend(vectors, speakers, [None] * len(vectors))
    with raises_code("speaker_in_two_splits"):
        train_backend(vectors, speakers, sessions, splits=np.where(sessions, "train", "dev"))
    with raises_code("label_count_mismatch", column="session"):
        train_backend(vectors, speakers, sessions[1:])
    with raises_code("invalid_lda_dimension", limit=DIMENSION):
        train_backend(vectors, speakers, sessions, lda_dimension=DIMENSION + 1)


@pytest.mark.parametrize(
    ("rows", "code"), [("b,ann\n", "embedding_not_found"), ("x/a.wav,ann\ny/a.wav,bob\n", "conflicting_speaker_labels")]
)
def test_labels_that_do_not_match_embeddings_are_rejected(rows, code, tmp_path):
    embeddings = write_text(tmp_path / "x.ark", "a [ 1 2 ]\n")
    data = write_text(tmp_path / "labels.csv", f"path,speaker\n{rows}")
    with raises_code(code):
        run("backend", "train", "--embeddings", embeddings, "--data", data, "--out", tmp_path / "out")


@pytest.mark.parametrize("system", [None, "plda"])
def test_command_scores_equal_python_scores(system, score_list, backend, tmp_path):
    enrollments = write_text(tmp_path / "spk2utt", "model u0 u1 u2\n")
    flags = "--enrollments", enrollments, *(("--system", system) if system else ())
    result = score_list("u0 u3.wav\nmodel u3\nmodel u2\n", "--independent-trials", *flags)
    matrix = backend.score_matrix([TEST_VECTORS[0], TEST_VECTORS[:3], TEST_VECTORS[:2]], TEST_VECTORS[2:4], system)
    assert parse_scores(result) == pytest.approx([matrix[0, 1], matrix[1, 1], matrix[2, 0]], abs=1e-3)


def test_trial_of_embedding_with_itself_scores_zero(score_list):
    [trial] = json.loads(score_list("u0 u0\n", "--format", "json").stdout)["trials"]
    assert trial == {"enroll": "u0", "test": "u0", "llr": 0, "status": "shared_audio"}


def test_side_selects_embedding_of_that_channel(score_list, backend):
    text = "modelid segmentid side\nmodel call a\nmodel call b\nmodel mono a\nmodel mono b\n"
    result = score_list(text, "--partial", ids=["model", "call-A", "call-B", "mono"])
    assert parse_scores(result) == pytest.approx(backend.score_matrix(TEST_VECTORS[:1], TEST_VECTORS[1:4])[0], abs=1e-3)


def test_missing_embedding_is_error_unless_partial(score_list):
    text = "u0 u1\nu0 absent\n"
    with raises_code("embedding_not_found", id="absent", line=2):
        score_list(text)
    assert len(parse_scores(score_list(text, "--partial"))) == 1
    trials = json.loads(score_list(text, "--format", "json", status=1).stdout)["trials"]
    assert trials[1]["llr"] is None
    assert trials[1]["code"] == "embedding_not_found"


def test_embeddings_of_other_extractor_score_near_zero_with_warnings(score_list):
    text = "u0 u1\nu2 u4\n"
    assert json.loads(score_list(text, "--format", "json").stdout)["warnings"] == []
    reply = json.loads(score_list(text, "--format", "json", vectors=-TEST_VECTORS).stdout)
    assert reply["warning_codes"] == ["embedding_domain_mismatch", "embeddings_too_similar", "embedding_outliers"]
    assert max(abs(trial["llr"]) for trial in reply["trials"]) < 0.1
    with raises_code("embedding_dimension_mismatch", expected=DIMENSION, value=3):
        score_list(text, vectors=TEST_VECTORS[:, :3])


def test_embeddings_that_share_unseen_offset_give_warning(score_list):
    text = "".join(f"u{row} u{row + 4}\n" for row in range(0, 400, 8))
    assert json.loads(score_list(text, "--format", "json").stdout)["warnings"] == []
    reply = json.loads(score_list(text, "--format", "json", vectors=SHIFTED_VECTORS).stdout)
    assert "embeddings_too_similar" in reply["warning_codes"]


def test_unseen_offset_lowers_positive_llrs_without_changing_sign(backend):
    targets = (TEST_SPEAKERS[::2, None] == TEST_SPEAKERS[1::2]).ravel()
    sides = SHIFTED_VECTORS[::2], SHIFTED_VECTORS[1::2]
    independent = backend.score_matrix(*sides, independent_trials=True).ravel()
    corrected = backend.score_matrix(*sides).ravel()
    assert Detection(independent, targets).summary()["cllr"] > 1.5
    assert Detection(corrected, targets).summary()["cllr"] < 1  # the cost of answering 0
    assert (corrected <= independent + 1e-9).all()
    assert (corrected[independent > 0.05] > -0.05).all()  # `Calibration.bound` moves 0 by less than 0.05
    assert corrected[independent < 0] == pytest.approx(independent[independent < 0], abs=0.05)


def test_single_trial_uses_unlisted_embeddings_unless_independent(score_list, backend):
    llrs = backend.score_matrix(SHIFTED_VECTORS[:1], SHIFTED_VECTORS[4:], independent_trials=True)[0]
    text = f"u0 u{4 + llrs.argmax()}\n"
    [independent] = parse_scores(score_list(text, "--independent-trials", vectors=SHIFTED_VECTORS))
    [corrected] = parse_scores(score_list(text, vectors=SHIFTED_VECTORS))
    assert independent == pytest.approx(llrs.max(), abs=1e-3)
    assert 0 < corrected < independent - 1


def test_large_enrollment_is_not_treated_as_unseen_channel(backend):
    vectors, _, _ = draw_embeddings(1, seed=3, session_count=30)
    sides = [vectors[1:]], vectors[:1]
    assert backend.score_matrix(*sides) == backend.score_matrix(*sides, independent_trials=True)


@pytest.mark.parametrize("flags", [("--audio", SAMPLES), ("--start", 0), ("--force",)])
def test_audio_flag_with_embeddings_is_rejected(flags, score_list):
    with raises_code("conflicting_flags", flags=[flags[0], "--embeddings"]):
        score_list("u0 u1\n", *flags)


def test_embedding_bundle_rejects_audio_and_serving(bundle, tmp_path):
    audio = SAMPLES / "john-1.ogg"
    for arguments in (
        ("verify", audio, audio),
        ("score", SAMPLES / "trials.txt", "--audio", SAMPLES),
        ("embed", audio, "--out", tmp_path / "x.npz"),
    ):
        with raises_code("bundle_requires_embeddings"):
            run(*arguments, "--bundle", bundle)
    with raises_code("bundle_requires_embeddings"):
        start_up(ServiceSettings(bundle=bundle, database_url=f"sqlite:///{tmp_path / 'speakers.db'}"))
    with raises_code("bundle_requires_audio"):
        voxllr.load_backend(EMBEDDED)


def test_python_example_of_guide_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/embeddings.md").read_text(), re.DOTALL)
    namespace = {}
    exec(source, namespace)
    assert namespace["llrs"][0, 0] > 0 > namespace["llrs"][0, 1]
