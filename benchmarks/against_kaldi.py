"""The classical pipeline beside Kaldi's: 60 MFCC, 512 Gaussians, rank 200, on the same audio and one thread."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import voxllr
from benchmarks.common import as_wavs, clips, cosine_eer, row, timed
from benchmarks.peers import kaldi
from voxllr.arrays import Floats
from voxllr.batch.outputs import write_trials
from voxllr.batch.trials import ScoredList
from voxllr.formats.trials import read_trials
from voxllr.maths.metrics import Detection
from voxllr.pipeline.graph import WINDOW
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr.tasks.speaker.backend import SpeakerBackend
from voxllr.tasks.speaker.calibration import Calibration
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.corpora.folds import codes
from voxllr_training.data.cache import Workshop
from voxllr_training.estimators.scatter import Scatter
from voxllr_training.kinds import prepare_stages
from voxllr_training.recipes.recipe import Recipe
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.speaker.estimators.plda import estimate_covariances, make_plda

_FRAMES, _PASSES, _SUBSPACE_PASSES, _EVERY = 500_000, 20, 2, 4
_RECIPE = {
    "data": {"train": {}},
    "stages": {
        "mel": {"kind": "log-mel", "bands": 30, "high": 7600},
        "cepstra": {"kind": "cepstra", "input": "mel"},
        "deltas": {"kind": "deltas", "input": "cepstra"},
        "normalised": {"kind": "normalise", "input": "deltas", "width": 300, "variance": False},
        "mfcc": {"kind": "voiced", "input": ["normalised", "window"]},
        "ubm": {
            "kind": "ubm",
            "input": "mfcc",
            "data": "train",
            "components": 512,
            "passes": _PASSES,
            "frames": _FRAMES,
        },
        "ivector": {"kind": "ivector", "input": "ubm", "data": "train", "rank": 200, "passes": _SUBSPACE_PASSES},
    },
}
_FEATURES = """
compute-mfcc-feats --num-ceps=20 --num-mel-bins=30 --high-freq=7600 --dither=0 scp:{0}.scp ark:{0}.mfcc
compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:{0}.mfcc ark:{0}.vad
add-deltas ark:{0}.mfcc ark:- | apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
    select-voiced-frames ark:- ark,s,cs:{0}.vad ark:{0}.feats
"""
_POSTERIORS = "gmm-global-get-post --n=20 --min-post=0.025 ubm ark:{0}.feats ark:{0}.post\n"
_UBM = (
    "gmm-global-init-from-feats --num-threads=1 --num-gauss=512 "
    f"--num-iters={_PASSES} --num-frames={_FRAMES} ark:train.feats ubm"
)
_SUBSPACE = (
    "gmm-global-to-fgmm ubm full; ivector-extractor-init --ivector-dim=200 --use-weights=false full extractor\n"
    + _POSTERIORS.format("train")
    + _SUBSPACE_PASSES
    * """
ivector-extractor-acc-stats --num-threads=1 --update-variances=false extractor ark:train.feats ark,s,cs:train.post sums
ivector-extractor-est --num-threads=1 extractor sums extractor
"""
)
_EXTRACT = "ivector-extract --num-threads=1 extractor ark:test.feats ark,s,cs:test.post ark,t:test.vectors"


def _compare(work: str, ours: float, theirs: float, accuracy: str = "") -> None:
    row(work, f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x", accuracy)


def ivectors() -> None:
    """voxllr, Kaldi, ratio. Training is on every fourth train clip, from features; EERs are of plain cosines."""
    training, tests = clips(None, "train")[::_EVERY], clips("librispeech", "test")
    segmenter = voxllr.load().bundle.segmenter
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, chosen in (("train", training), ("test", tests)):
            (folder / f"{name}.scp").write_text(
                "".join(f"{index:05} {path}\n" for index, path in enumerate(as_wavs(chosen)))
            )
        kaldi(_FEATURES.format("train"), folder)
        recipe = Recipe.model_validate(_RECIPE)
        runner = Runner(recipe, prepare_stages(recipe), training, Workshop(folder, Executor(1), RuntimeSettings()))
        runner.require("mfcc")
        runner.data("train").fill("mfcc")
        ours, theirs = [], []
        for work, stage, script in (("UBM", "ubm", _UBM), ("total variability", "ivector", _SUBSPACE)):
            ours.append(timed(lambda stage=stage: runner.require(stage)))  # type: ignore[misc]
            theirs.append(timed(lambda script=script: kaldi(script, folder)))  # type: ignore[misc]
            _compare(f"training the {work}", ours[-1], theirs[-1])
        _compare("training both", sum(ours), sum(theirs))

        graph = runner.cache.graph
        vectors: list[Floats] = []

        def extract() -> None:
            windows = (
                (span.cut() for span in segmenter(replace(clip, path=path).read())[0].spans)
                for clip, path in zip(tests, as_wavs(tests), strict=True)
            )
            statistics = [sum(graph.run(["ubm"], {WINDOW: window})["ubm"] for window in parts) for parts in windows]
            vectors.extend(graph.nodes["ivector"].stage.batch(statistics))

        seconds = (
            timed(extract),
            timed(lambda: kaldi(_FEATURES.format("test") + _POSTERIORS.format("test") + _EXTRACT, folder)),
        )
        reference = np.array([line.split()[2:-1] for line in (folder / "test.vectors").read_text().splitlines()], float)
        errors = (cosine_eer(found - found.mean(axis=0), tests) for found in (np.array(vectors), reference))
        _compare("an hour of audio to i-vectors", *seconds, "EER {} and {}".format(*errors))


def trial_scoring() -> None:
    """voxllr, Kaldi, ratio. Reading, PLDA-scoring and writing 1M trials among 1,000 planted vectors of 200 values."""
    rng, default = np.random.default_rng(0), voxllr.load(threads=1)
    speakers = np.arange(6000) // 4
    vectors = (0.35 * rng.normal(size=(1500, 200))[speakers] + rng.normal(size=(6000, 200))).astype(np.float32)
    scatter, pairs = (
        Scatter.of(vectors[1000:], codes(speakers[1000:].tolist())),
        np.indices((1000, 1000)).reshape(2, -1),
    )
    plda = make_plda("ivectors", scatter.mean, *estimate_covariances(scatter)[:2])
    calibration = Calibration(("one",), np.array([[1.0], [0]]), np.zeros((2, 3)), (-200, 200))
    recognizer = Recognizer(replace(default.bundle, speaker=SpeakerBackend({"plda": plda}, calibration, "ivectors")), 1)
    prints = [
        Voiceprint.of(recognizer.bundle.extractor, [{"ivectors": vector, "quality": np.ones(3)}])
        for vector in vectors[:1000]
    ]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "trials").write_text("".join(f"{first} {second}\n" for first, second in pairs.T.tolist()))
        (folder / "vectors").write_text(
            "".join(f"{index} [ {' '.join(map(str, vector))} ]\n" for index, vector in enumerate(vectors))
        )
        (folder / "speakers").write_text(
            "".join(f"s{n} {4 * n} {4 * n + 1} {4 * n + 2} {4 * n + 3}\n" for n in range(250, 1500))
        )
        kaldi(
            "copy-vector ark:vectors ark:all; head -1000 vectors | copy-vector ark:- ark:used;"
            "ivector-compute-plda ark:speakers ark:all plda",
            folder,
        )

        def score(scorer: Recognizer, voiceprints: list[Voiceprint]) -> None:
            listed = read_trials((folder / "trials").read_bytes(), "trials")
            enrolled, tested = (
                [scorer.selector().takes(voiceprints[int(mention.id)]) for mention in side]
                for side in (listed.enrolments, listed.tests)
            )
            with (folder / "ours").open("w") as out:
                out.writelines(write_trials(ScoredList.score(scorer.speakers, listed, enrolled, tested), "kaldi", ""))

        recognizer.warm()
        seconds = (
            timed(lambda: score(recognizer, prints)),
            timed(lambda: kaldi("ivector-plda-scoring plda ark:used ark:used trials theirs", folder)),
        )
        distinct, targets = pairs[0] != pairs[1], speakers[pairs[0]] == speakers[pairs[1]]
        errors = (
            Detection(np.loadtxt(folder / name, usecols=2)[distinct], targets[distinct]).eer
            for name in ("ours", "theirs")
        )
        _compare("1M trials", *seconds, "EER {:.2%} and {:.2%}".format(*errors))
        real = [default.voiceprint(clip.read()) for clip in clips("librispeech", "test")[:20]] * 50
        _compare(
            "1M trials with the embedded bundle's three systems, calibrated",
            timed(lambda: score(default, real)),
            seconds[1],
        )
