"""What each of the papers' techniques is worth, on the dev split. Stages are cached between runs."""

import json
from tempfile import NamedTemporaryFile

from benchmarks.common import ALL_CORES, MANIFEST, WORK, main, row
from voxllr.frontends.quality import QUALITY
from voxllr.maths.metrics import Detection, cavg
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.corpora.splits import assign_splits
from voxllr_training.data.cache import Workshop
from voxllr_training.kinds import prepare_stages
from voxllr_training.recipes.recipe import LanguageSpec, read_recipe
from voxllr_training.recipes.runner import Runner
from voxllr_training.tasks.language.fitting import language_examples
from voxllr_training.tasks.language.fusion import Fusion, fit_tier
from voxllr_training.tasks.speaker.calibration import ScoredTrials, jackknifed
from voxllr_training.tasks.speaker.fitting import speaker_systems
from voxllr_training.tasks.speaker.trials import Trials


def _runner(name: str, changes: str) -> Runner:
    with NamedTemporaryFile("w") as file:
        print(f'extends = "{name}"\n{changes}', file=file, flush=True)
        recipe = read_recipe(file.name)
    clips = assign_splits(read_dataset(MANIFEST))
    return Runner(recipe, prepare_stages(recipe), clips, Workshop(WORK / "cache", ALL_CORES, RuntimeSettings()))


def _cavg(name: str, systems: str, changes: str = "", fusion: Fusion | None = None) -> str:
    spec = LanguageSpec.model_validate({"data": "dev", "systems": {system: system for system in systems.split()}})
    examples, found = language_examples(_runner(name, changes), spec)
    languages = next(iter(found.values())).languages
    examples = examples.only(examples.labels(languages) >= 0)
    held_out = fit_tier(examples, languages, list(found.values()), fusion or Fusion())[1]
    return f"{cavg(held_out, examples.labels(languages)):.1%}"


def _scored(system: str, changes: str = "") -> ScoredTrials:
    runner = _runner("but-sre08", changes)
    systems = speaker_systems(runner, [system])
    data = runner.data("dev").where(lambda recording: recording.clip.corpus == "librispeech")
    values, recordings = data.pooled([QUALITY, *systems[system].inputs])
    return ScoredTrials.of(Trials.among([recording.clip for recording in recordings]), systems, values, None)


def _eer(scored: ScoredTrials) -> str:
    return f"{Detection(scored.scores[0], scored.trials.targets).eer:.1%}"


def languages() -> None:
    """cross-validated Cavg without, and with"""
    plain = 'stages.plain = { kind = "map-languages", input = "ubm", data = "train" }'
    unwarped = 'stages.mel = { kind = "log-mel", bands = 25, low = 100, high = 3800 }'
    row("VTLN, on jfa", _cavg("but-lre09", "jfa", unwarped), _cavg("but-lre09", "jfa"))
    row("channel compensation", _cavg("but-lre09", "plain", plain), _cavg("but-lre09", "jfa"))
    row("RDLT, alone", _cavg("but-lre09", "plain", plain), _cavg("but-lre09", "rdlt"))
    row("RDLT, with JFA", _cavg("but-lre09", "jfa"), _cavg("but-lre09", "jfa-rdlt"))
    row("MMI", _cavg("but-lre09", "mmi-feacc", "stages.mmi-feacc.passes = 0"), _cavg("but-lre09", "mmi-feacc"))
    row("Gaussian back-end", _cavg("but-lre09", "jfa"), _cavg("but-lre09", "jfa", fusion=Fusion(gaussian="ml")))
    row("NAP, on gmm-mmi", _cavg("mitll-lre11", "gmm-mmi", 'stages.ubm.input = "sdc"'), _cavg("mitll-lre11", "gmm-mmi"))
    for name, acoustic, tokens in (
        ("but-lre09", "jfa jfa-rdlt rdlt mmi-feacc", "tree svm-ngram svm-pca"),
        ("mitll-lre11", "gmm-mmi svm-gsv ivec1 ivec2", "svm-4gram"),
    ):
        row(f"acoustic fusion of {name}", _cavg(name, acoustic))
        for added in dict.fromkeys((*tokens.split(), tokens)):
            row(f"  and {added}", _cavg(name, f"{acoustic} {added}"))


def speakers() -> None:
    """jfa-mfcc39 without, and with; LibriSpeech dev, wideband and 8 kHz mixed"""
    whole = _scored("jfa-mfcc39")
    row("zt-norm, EER", _eer(_scored("jfa")), _eer(whole))
    costs = (jackknifed(whole, side, "staged")["cllr"] for side in ((), ("both-narrow", "one-narrow")))
    row("channel side information, Cllr", *costs)
    row(
        "HLDA, EER", _eer(_scored("jfa-mfcc39", 'stages.deltas-52.order = 2\nstages.ubm.input = "mfcc52"')), _eer(whole)
    )


def departures() -> None:
    """with the departure, and as in the paper. Speakers: `jfa` without zt-norm, trained without simulated rooms."""
    fewer = 'data.train.conditions = [{}, { channel = "telephone" }]\n'
    for name, changes in (
        ("every departure", (0.01, "random", False)),
        ("no variance floor", (0, "random", False)),
        ("the diagonal on the speakers with fewest recordings", (0.01, "fewest", False)),
        ("Wiener filter", (0.01, "random", True)),
    ):
        keys = "stages.ubm.variance_floor", "stages.jfa.diagonal_speakers", "speech.wiener"
        row(
            name,
            _eer(
                _scored(
                    "jfa",
                    fewer + "\n".join(f"{key} = {json.dumps(value)}" for key, value in zip(keys, changes, strict=True)),
                )
            ),
        )
    row(
        "relevance of svm-gsv",
        *(_cavg("mitll-lre11", "svm-gsv", f"stages.svm-gsv.relevance = {r}") for r in (16, 0.001)),
    )
    fusions = (Fusion(gaussian="mmi", offsets=offsets) for offsets in (True, False))
    row("offsets in fusion", *(_cavg("mitll-lre11", "gmm-mmi svm-gsv", fusion=fusion) for fusion in fusions))


if __name__ == "__main__":
    main({part.__name__: part for part in (languages, speakers, departures)}, __doc__)
