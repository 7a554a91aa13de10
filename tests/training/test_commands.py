"""train, adapt, eval and check, end to end, on a small corpus made from the samples."""

import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient

import voxllr
from error_codes import raises_code
from helpers import SAMPLES, audio, encode, run, speech
from serving import free_port, sample, use_initial_key
from voxllr.bundle.folder import write_bundle
from voxllr.runtime.sessions import ASSETS
from voxllr_service.app import create_app
from voxllr_service.settings import ServiceSettings
from voxllr_training.augmentation.signals import change_speed, colour
from voxllr_training.recipes.recipe import read_recipe
from voxllr_training.tasks.speaker.adaptation import bundle as adaptation

SMALL = """
[data]
train = {}
dev = { split = "dev" }

[stages]
mel = { kind = "log-mel", bands = 24 }
mfcc = { kind = "cepstra", input = "mel", count = 12 }
ubm = { kind = "ubm", input = "mfcc", data = "train", components = 8 }
vectors = { kind = "ivector", input = "ubm", data = "train", rank = 12 }
white = { kind = "lda", input = "vectors", data = "train", unit = true }
plda = { kind = "plda", input = "white", data = "train" }
gaussian = { kind = "gaussian", input = "white", data = "train" }

[speaker]
data = "dev"
systems = "plda"
search = "white"

[language]
data = "dev"
systems = { ivector = "gaussian" }
"""
# The first worker to start its fifth task is killed in it, whichever that is and however fast they run.
MORTAL_WORKER = """
import os, signal
from contextlib import suppress
from distributed import WorkerPlugin

class Mortal(WorkerPlugin):
    started = 0

    def transition(self, key, start, finish, **details):
        self.started += finish == "executing"
        if self.started == 5:
            with suppress(FileExistsError):
                os.mkdir("killed")
                os.kill(os.getpid(), signal.SIGKILL)

async def dask_setup(worker):
    await worker.plugin_add(Mortal())
"""
SMALLER = {"components": 8, "rank": 6, "regions": 4, "voices": 5, "channels": 3, "size": 12, "tokens": 16}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """48 voices, each a sample speaker at another speed. A `language` is one of the two base speakers."""
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    rows = ["path,speaker,session,language,split"]
    for name, language in (("john", "de"), ("ljspeech", "fr")):
        whole = np.concatenate([speech(f"{name}-1"), speech(f"{name}-2")])
        for voice, speed in enumerate(np.geomspace(0.8, 1.25, 24)):
            for take, piece in enumerate(np.array_split(np.roll(change_speed(whole, speed), 9999 * voice), 5)):
                (folder / f"{name}{voice}-{take}.wav").write_bytes(encode(colour(piece, rng, 1)))
                rows.append(
                    f"{name}{voice}-{take}.wav,{name}{voice},{take},{language},{'dev' if voice % 3 == 0 else 'train'}"
                )
    (folder / "small.toml").write_text(SMALL)
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def small(manifest):
    run(
        "train",
        manifest.with_name("small.toml"),
        "--data",
        manifest,
        "--out",
        out := manifest.with_name("small"),
        "--threads",
        1,
    )
    assert not out.with_suffix(".cache").exists()
    return out


@pytest.fixture
def few_conditions(monkeypatch):
    """Each synthetic copy of the data takes as long as the data."""
    monkeypatch.setattr(adaptation, "CONDITIONS", adaptation.CONDITIONS[:3])


def llr(bundle):
    return voxllr.load(bundle).verify(SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg").llr


def spawn(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], text=True, **options)


def test_language_from_copies_the_language_task_and_rejects_a_conflicting_stage(manifest, small, tmp_path):
    arguments = "train", tmp_path / "recipe.toml", "--data", manifest, "--out", tmp_path / "out"
    arguments += "--language-from", small, "--cache", tmp_path / "cache", "--threads", 1
    smaller_recipe = SMALL.replace("rank = 12", "rank = 10")
    (tmp_path / "recipe.toml").write_text(smaller_recipe)
    with raises_code("stage_name_conflict", stage="vectors"):
        run(*arguments)
    (tmp_path / "recipe.toml").write_text(smaller_recipe.replace("vectors", "factors").replace("white", "whitened"))
    run(*arguments)
    source, trained = voxllr.load(small), voxllr.load(tmp_path / "out")
    assert trained.language(SAMPLES / "john-1.ogg").scores == source.language(SAMPLES / "john-1.ogg").scores
    assert trained.bundle.extractor != source.bundle.extractor


def test_a_killed_run_resumes_to_the_same_bundle(manifest, small, tmp_path):
    arguments = "train", manifest.with_name("small.toml"), "--data", manifest, "--out", tmp_path / "out", "--threads", 1
    with spawn("voxllr", *arguments, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith("fitted ubm"))
        process.kill()
    assert not (tmp_path / "out/bundle.json").exists()
    assert "fitted ubm" not in run(*arguments).stderr
    assert voxllr.load(tmp_path / "out").bundle.id == voxllr.load(small).bundle.id


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(manifest, small, tmp_path):
    from distributed import Client

    address = f"tcp://127.0.0.1:{free_port()}"
    scheduler = spawn(
        "distributed.cli.dask_scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    )
    (preload := tmp_path / "mortal.py").write_text(MORTAL_WORKER)
    options = "--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--preload", preload
    workers = [spawn("distributed.cli.dask_worker", address, *options, cwd=tmp_path) for _ in range(2)]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
        recipe = manifest.with_name("small.toml")
        run("train", recipe, "--data", manifest, "--out", tmp_path / "out", "--scheduler", address)
        assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
        assert llr(tmp_path / "out") == pytest.approx(llr(small), abs=0.02)
        for command in (
            ("score", SAMPLES / "trials.txt", "--audio", SAMPLES),
            ("eval", "--data", manifest, "--split", "dev"),
        ):
            assert (
                run(*command, "--bundle", small, "--scheduler", address).stdout
                == run(*command, "--bundle", small).stdout
            )
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_eval_reports_each_task_and_flags_fitted_speakers(manifest, small, tmp_path):
    options = "--data", manifest, "--bundle", small, "--report", tmp_path / "report.html", "--sweep"
    figures = json.loads(run("eval", *options, "--json").stdout)
    speaker, language, page = figures["speaker"], figures["language"], (tmp_path / "report.html").read_text()
    assert speaker["fusion"]["targets"] == 48 * 10 and speaker["systems"]["plda"]["eer"] < 0.2
    assert speaker["intervals"]["eer"][0] < speaker["fusion"]["eer"] < speaker["intervals"]["eer"][1]
    assert language["fusion"]["cavg"] < 0.1 and language["subsets"]
    assert figures["warning_codes"][0] == "fitted_speakers"
    assert figures["warning_parameters"][0]["speaker_count"] == 48
    assert page.count("<svg") == 4 and "<script" not in page and "src=" not in page


def test_eval_takes_another_toolkits_scores(tmp_path):
    (tmp_path / "scores").write_text("c d -1\na c 0.5\na b 2\nb d -3\n")
    (tmp_path / "key").write_text("1 a b\n1 c d\n0 a c\n0 b d\n")
    figures = json.loads(run("eval", "--scores", tmp_path / "scores", "--key", tmp_path / "key", "--json").stdout)
    assert figures["speaker"]["fusion"]["eer"] == pytest.approx(0.25)
    (tmp_path / "key").write_text("1 a b\n0 a d\n")
    with raises_code("missing_score", enroll="a", test="d"):
        run("eval", "--scores", tmp_path / "scores", "--key", tmp_path / "key")


@pytest.mark.parametrize("name", ["but-lre09", "mitll-lre11", "but-sre08"])
def test_each_papers_recipe_trains_and_is_served(name, manifest, tmp_path):
    recipe = read_recipe(name)
    lines = [f'extends = "{name}"', *(f"data.{key}.conditions = [{{}}]" for key in recipe.data)]
    for stage, spec in recipe.stages.items():
        lines += [f"stages.{stage}.{key} = {value}" for key, value in SMALLER.items() if key in spec.settings]
    (tmp_path / "r.toml").write_text("\n".join(lines))
    run("train", tmp_path / "r.toml", "--data", manifest, "--out", tmp_path / "out", "--threads", 2)
    task, key = ("language", "cavg") if recipe.language else ("speaker", "eer")
    figures = json.loads(
        run("eval", "--data", manifest, "--split", "dev", "--bundle", tmp_path / "out", "--json").stdout
    )
    errors = {system: found[key] for system, found in figures[task]["systems"].items()}
    assert set(errors) == set(getattr(recipe, task).systems) and max(errors.values()) < 0.45, errors  # chance is 0.5
    assert max(error for system, error in errors.items() if system != "svm-mllr") < 0.3, errors  # it needs minutes
    settings = ServiceSettings(bundle=tmp_path / "out", database_url=f"sqlite:///{tmp_path}/s.db")
    with TestClient(create_app(settings), base_url="http://localhost") as client:
        use_initial_key(client, settings.get_key_file())
        card = client.get("/v1/bundle").json()
        assert not card["pretrained"] and card["language_systems"] + card["speaker_systems"] == list(
            (recipe.language or recipe.speaker).systems
        )
        if recipe.language:
            replies = [client.post("/v1/language", files=[sample(clip)]).json() for clip in ("john-1", "ljspeech-2")]
            assert [reply["language"] for reply in replies] == ["de", "fr"]
            assert client.post("/v1/identify", files=[sample("john-1")]).json()["code"] == "task_unsupported"
        else:
            assert "other-language" in "".join(voxllr.load(tmp_path / "out").speakers.backend.calibration.terms)
            for clip in ("john-1", "ljspeech-1"):
                client.put(f"/v1/speakers/{clip}", files=[sample(clip)])
            assert client.post("/v1/identify", files=[sample("john-2")]).json()["speakers"][0]["id"] == "john-1"


def test_adapt_repairs_a_bad_calibration_and_leaves_a_good_one_no_worse(manifest, small, tmp_path, few_conditions):
    bundle = voxllr.load(small).bundle
    wrong = replace(bundle.speaker.calibration, weights=bundle.speaker.calibration.weights * 4)
    write_bundle(replace(bundle, speaker=replace(bundle.speaker, calibration=wrong)), tmp_path / "wrong")
    for start, gain in ((tmp_path / "wrong", 0.9), (small, 1.0)):
        figures = json.loads(
            run("adapt", "--data", manifest, "--bundle", start, "--out", tmp_path / "out", "--json").stdout
        )
        assert figures["speaker"]["after"]["cllr"] <= gain * figures["speaker"]["before"]["cllr"]
        assert figures["language"]["after"]["cllr"] <= figures["language"]["before"]["cllr"]
        assert voxllr.load(tmp_path / "out").bundle.extractor == bundle.extractor


def test_adapt_adds_an_embedding_that_helps(manifest, tmp_path, few_conditions):
    weak, out, recipe = tmp_path / "weak", tmp_path / "out", tmp_path / "r.toml"
    recipe.write_text(f'extends = "{manifest.with_name("small.toml")}"\nlanguage = false\nstages.vectors.rank = 2')
    run("train", recipe, "--data", manifest, "--out", weak)
    arguments = "adapt", "--data", manifest, "--bundle", weak, "--out", out, "--embedding", ASSETS / "speaker.onnx"
    with raises_code("preset_required"):
        run(*arguments)
    figures = json.loads(run(*arguments, "--preset", "wespeaker", "--json").stdout)["speaker"]
    assert figures["after"]["cllr"] < figures["before"]["cllr"]
    assert "embedding" in voxllr.load(out).speakers.backend.systems and llr(out) > 0


def test_adapt_says_how_much_data_is_needed(manifest, tmp_path):
    rows = [row.split(",") for row in manifest.read_text().splitlines()[1:21]]
    manifest.with_name("few.csv").write_text("path,speaker\n" + "\n".join(",".join(row[:2]) for row in rows))
    for flags, code in (((), "no_target_trials"), (("--each-file-a-session",), "too_few_calibration_speakers")):
        with raises_code("nothing_to_adapt", reason_codes=[code]):
            run("adapt", "--data", manifest.with_name("few.csv"), "--out", tmp_path, *flags)


def test_check_finds_a_voice_in_two_splits_and_two_labels_for_a_language(tmp_path):
    rows = ("john-1", "fa", "train"), ("ljspeech-1", "fa", "train"), ("john-2", "fa", "dev"), ("cori-1", "Farsi", "dev")
    (tmp_path / "m.csv").write_text(
        "path,language,split\n" + "\n".join(f"{SAMPLES / name}.ogg,{label},{split}" for name, label, split in rows)
    )
    found = json.loads(run("check", "--data", tmp_path / "m.csv", "--json", status=1).stdout)
    assert found["same_language"] == [["fa", "farsi"]]
    assert [(item["path"], item["match"]) for item in found["shared_voices"]] == [
        (f"{SAMPLES}/john-2.ogg", f"{SAMPLES}/john-1.ogg")
    ]


def test_vtln_follows_a_planted_warp(manifest, tmp_path):
    changes = '[stages.mel]\nkind = "vtln"\ndata = "train"\ncomponents = 16'
    (tmp_path / "r.toml").write_text(f'extends = "{manifest.with_name("small.toml")}"\nspeaker = false\n{changes}')
    run("train", tmp_path / "r.toml", "--data", manifest, "--out", tmp_path / "out")
    recognizer = voxllr.load(tmp_path / "out")
    windows = (
        recognizer.pipeline.parties(audio(change_speed(speech(), speed)))[0].spans[0].cut() for speed in (0.88, 1.12)
    )
    slow, fast = (recognizer.bundle.graph.nodes["mel"].stage.choose(window)[0] for window in windows)
    assert slow < fast
