"""What `adapt` chooses and reports, on planted vectors whose truth is known."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from voxllr.arrays import unit_rows
from voxllr.frontends.quality import QUALITY, SECONDS
from voxllr.maths.metrics import Detection, multiclass_cllr
from voxllr.pipeline.graph import WINDOW, Graph, Node
from voxllr.tasks.language.backend import Duration, LanguageBackend, OpenSet, Term, Tier
from voxllr.tasks.language.classifiers import GaussianClassifier
from voxllr.tasks.speaker.backend import SpeakerBackend
from voxllr.tasks.speaker.scorers.scorer import Cosine
from voxllr_training.adapt import format_figures
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.shards import Recording
from voxllr_training.estimators.judge import Judge
from voxllr_training.tasks.language import adaptation as language
from voxllr_training.tasks.language.fusion import Examples
from voxllr_training.tasks.speaker.adaptation import choice as speaker
from voxllr_training.tasks.speaker.adaptation.embedding_calibration import fit_embedding_calibration
from voxllr_training.tasks.speaker.adaptation.systems import embedding_adapters
from voxllr_training.tasks.speaker.adaptation.validation import CrossValidation
from voxllr_training.tasks.speaker.calibration import ScoredTrials, fit_calibration
from voxllr_training.tasks.speaker.trials import Trials

SPREADS = {"fair": 0.9, "weak": 0.5, "strong": 1.8, "useless": 0.0}  # of speakers, where a recording's is 1
FIVE_CLEAN_SECONDS = 5 * np.array([1.0, 0.0, 35.0])
STRONG = speaker.NewEmbedding("embedding", "strong")
USELESS = speaker.NewEmbedding("embedding", "useless")


def people(count, seed=0, use=lambda number: ""):
    """Four sessions of each speaker, with a vector for each of `SPREADS`, and the speaker's number as `who`."""
    rng, values, recordings = np.random.default_rng(seed), [], []
    for number in range(count):
        centres = {name: spread * rng.normal(size=24) for name, spread in SPREADS.items()}
        for session in range(4):
            vectors = {name: unit_rows(centre + rng.normal(size=24)) for name, centre in centres.items()}
            values.append({**vectors, "who": np.array([number]), QUALITY: FIVE_CLEAN_SECONDS})
            clip = Clip(Path(), f"s{number}", str(session), gender="fm"[number % 2], use=use(number))
            recordings.append(Recording((clip,), Condition()))
    return values, recordings


def trials_of(recordings):
    return Trials.among([recording.clip for recording in recordings])


def who(values):
    return {int(item["who"][0]) for item in values}


def cllr_on_others(backend):
    values, recordings = people(150, seed=99)
    trials = trials_of(recordings)
    return Detection(backend.llrs([[item] for item in values], values, trials.pairs), trials.targets).cllr


@pytest.fixture(scope="module")
def start():
    values, recordings = people(150, seed=98)
    systems = {name: Cosine(name) for name in ("fair", "weak")}
    scored = ScoredTrials.of(trials_of(recordings), systems, values, None)
    return SpeakerBackend(systems, fit_calibration(scored, ()), "fair")


@pytest.fixture
def validation():
    values, recordings = people(30)
    return CrossValidation(trials_of(recordings), values, np.ones(len(values), bool))


@dataclass(frozen=True, eq=False)
class Memory(Cosine):
    """Perfect on a trial with a `known` speaker. It gives any other trial its `offset`."""

    known: tuple[int, ...] = ()
    offset: float = 0.0

    def enrol(self, enrolments):
        return [self.means(enrolments)]

    def prepare(self, tests):
        return [self.stack(tests)]

    def score(self, enrolled, prepared):
        first, second = enrolled[0], prepared[0].T
        recognised = np.isin(first, self.known) | np.isin(second, self.known)
        return np.where(recognised, np.where(first == second, 9.0, -9.0), self.offset)


def memorise(recordings, speakers):
    return Memory("who", tuple(who(recordings)))


def test_an_adapter_that_memorises_speakers_gains_nothing(validation):
    everyone = validation.fit(memorise)
    remembered = validation.scores(lambda *_: everyone)
    assert ((remembered == 9) == validation.trials.targets).all()
    assert not validation.scores(memorise).any()


def test_which_model_scored_a_trial_says_nothing_of_its_answer(validation):
    def by_size(recordings, speakers):
        return Memory("who", offset=len(recordings))

    def by_members(recordings, speakers):
        return Memory("who", offset=sum(who(recordings)))

    for adapter in (by_size, by_members, *embedding_adapters("useless", 30).values()):
        for sign in (1, -1):
            assert Detection(sign * validation.scores(adapter), validation.trials.targets).eer > 0.42


def test_each_trial_is_tested_once_and_shares_no_speaker_with_what_was_fitted(validation):
    speakers, times = validation.trials.speakers, 0
    for seen, fitting, tested in validation.splits():
        assert not set(speakers[:, tested].flat) & {*validation.speakers[seen], *speakers[:, fitting].flat}
        times = times + tested
    assert (times == 1).all()


def test_doubt_is_that_of_a_t_test_on_speakers_however_many_rows_each_has(rng):
    gains = rng.normal(size=8)
    judge = Judge(np.zeros(400, int), np.repeat(np.arange(8), 50)[None])
    assert judge.doubt(np.repeat(gains, 50)) == pytest.approx(stats.t.ppf(0.95, 7) * stats.sem(gains))
    assert judge.doubt(np.repeat(gains, 50), rivals=5) == pytest.approx(stats.t.ppf(0.99, 7) * stats.sem(gains))


def test_a_gain_that_comes_from_one_speaker_is_not_enough(validation):
    trials = validation.trials
    judge, costs = Judge(trials.targets.astype(int), trials.speakers), np.full(len(trials), 0.3)
    unlucky = costs + 3.0 * (trials.speakers == 0).any(axis=0)
    assert judge.cost(costs) < 0.7 * judge.cost(unlucky) and not judge.beats(costs, unlucky)
    assert judge.first_unless_beaten([costs, 0.9 * costs, 0.89 * costs]) == 1


@pytest.mark.parametrize("count", [12, 28])
@pytest.mark.parametrize("seed", range(3))
def test_a_useless_embedding_is_left_out_and_does_no_harm(start, count, seed):
    adapted, _ = speaker.adapt_speaker(start, *people(count, seed), USELESS)
    assert list(adapted.systems) == ["fair", "weak"] and adapted.search == "fair"
    assert cllr_on_others(adapted) <= cllr_on_others(start)


@pytest.mark.parametrize("count", [12, 40])
def test_a_better_embedding_replaces_weak_systems_and_its_gain_is_not_overstated(start, count):
    adapted, figures = speaker.adapt_speaker(start, *people(count), STRONG)
    assert {"embedding"} <= set(adapted.systems) <= {"embedding", "fair"} and adapted.search == "strong"
    assert (others := cllr_on_others(adapted)) < 0.4 * cllr_on_others(start)
    assert others - 0.03 < figures["after"]["cllr"] < figures["before"]["cllr"]


def test_dropped_embedding_is_reported_on_the_same_trials_as_if_kept(start, capsys):
    _, dropped = speaker.adapt_speaker(start, *people(20), USELESS)
    assert "--keep-embedding" in capsys.readouterr().err
    _, kept = speaker.adapt_speaker(start, *people(20), USELESS._replace(required=True))
    assert dropped["dropped_embedding"] == kept["after"]
    assert dropped["before"] == kept["before"]
    assert "dropped_embedding" not in kept


def test_required_embedding_is_kept_but_a_weak_one_does_not_shortlist(start):
    adapted, _ = speaker.adapt_speaker(start, *people(20), USELESS._replace(required=True))
    assert "embedding" in adapted.systems
    assert adapted.search == "fair"
    assert cllr_on_others(adapted) < 1.3 * cllr_on_others(start)


def test_figures_are_printed_with_a_description_of_their_trials(start):
    results = {"speaker": speaker.adapt_speaker(start, *people(12), USELESS)[1]}
    text = format_figures(results, False, "id")
    assert "dropped embedding" in text
    assert "`voxllr eval`" in text
    assert json.loads(format_figures(results, True, "id"))["speaker"]["trials"] in text


def test_reported_trials_are_new_to_the_choice_and_the_calibration(start, monkeypatch):
    chosen_on, calibrated_on, reported = [], [], []
    choose, llrs = speaker._choose, SpeakerBackend.llrs

    def watched_choice(backend, study, embedding):
        chosen_on.append(who(study.all.recordings))
        return choose(backend, study, embedding)

    def watched_calibration(backend, lines, scored):
        calibrated_on.append({int(scored.trials.clips[at].speaker[1:]) for at in np.unique(scored.trials.pairs)})
        return fit_embedding_calibration(backend, lines, scored)

    def watched_llrs(backend, enrolments, tests, pairs):
        if backend is not start:
            assert not who(tests) & (chosen_on[-1] | calibrated_on[-1])
            reported.extend(who(tests))
        return llrs(backend, enrolments, tests, pairs)

    monkeypatch.setattr(speaker, "_choose", watched_choice)
    monkeypatch.setattr(speaker, "fit_embedding_calibration", watched_calibration)
    monkeypatch.setattr(SpeakerBackend, "llrs", watched_llrs)
    speaker.adapt_speaker(start, *people(30), STRONG)
    assert sorted(reported) == list(range(30)) and len(calibrated_on) == 6


def test_a_change_that_fails_on_held_out_speakers_is_not_made(start, monkeypatch, capsys):
    def upside_down(*arguments):
        return replace(found := fit_embedding_calibration(*arguments), weights=-found.weights)

    monkeypatch.setattr(speaker, "fit_embedding_calibration", upside_down)
    adapted, figures = speaker.adapt_speaker(start, *people(30), STRONG)
    assert adapted is start and figures["after"] == figures["before"]
    assert "took held-out Cllr from" in capsys.readouterr().err


def test_calibration_rows_fit_a_scale_but_no_adapter(start, monkeypatch):
    taught = set()

    def watched(recordings, speakers):
        taught.update(who(recordings))
        return Cosine("strong")

    values, recordings = people(30, use=lambda number: "calibration" * (number >= 10))
    with monkeypatch.context() as patch:
        patch.setattr(speaker, "embedding_adapters", lambda *_: {"watched": watched})
        speaker.adapt_speaker(start, values, recordings, STRONG)
    assert taught == set(range(10))
    loud = replace(
        start, calibration=replace(start.calibration, weights=start.calibration.weights + np.vstack([0, 0, 6]))
    )
    adapted, _ = speaker.adapt_speaker(loud, *people(30, use=lambda _: "calibration"), USELESS)
    assert adapted.systems == start.systems and cllr_on_others(adapted) < 0.5 * cllr_on_others(loud)


KNOWN = "de", "fr"
MEANS = np.eye(2, 40, dtype=np.float32)
GRAPH = Graph({"gaussian": Node(GaussianClassifier(KNOWN, MEANS))})
LENGTH = Duration(SECONDS, 5.0, 5.0, 5.0)
TERM = Term("gaussian", LENGTH, 0.0, 0.5, np.arange(2), np.zeros(2))
LANGUAGES = LanguageBackend(
    dict.fromkeys(KNOWN, 0.5),
    {"gaussian": "gaussian"},
    (Tier(KNOWN, (TERM,), np.zeros(2)),),
    OpenSet(LENGTH, (), np.zeros(4)),
)


def utterances(means, count, seed=0, column="speaker", use="", names=KNOWN):
    """Eight windows from each of `count` voices, which lie about the mean of their language."""
    rng, voices = np.random.default_rng(seed), np.repeat(np.arange(count), 8)
    vectors = means[voices % len(names)] + rng.normal(size=(count, 40))[voices] + rng.normal(size=(len(voices), 40))
    clips = [
        Clip(Path(str(row)), language=names[voice % len(names)], use=use, **{column: f"v{voice}"})
        for row, voice in enumerate(voices)
    ]
    scores = GRAPH.nodes["gaussian"].stage(vectors)
    return Examples({WINDOW: vectors, "gaussian": scores, SECONDS: np.full((len(voices), 1), 5.0)}, clips)


def cllr_on_other_voices(backend, nodes, means, names=KNOWN):
    others = utterances(means, 600, seed=99, names=names)
    values = {**others.values, **{name: node.stage(others.values[WINDOW]) for name, node in nodes.items()}}
    return multiclass_cllr(backend.named(values), others.labels(backend.languages))


@pytest.mark.parametrize("column", ["speaker", "session"])
@pytest.mark.parametrize("seed", range(3))
def test_a_language_classifier_that_could_only_learn_voices_is_not_taken(column, seed):
    _, nodes, figures = language.adapt_language(LANGUAGES, GRAPH, utterances(MEANS, 12, seed, column))
    assert not nodes and figures["after"]["cllr"] > 0.9 * figures["before"]["cllr"]


def test_languages_that_have_moved_are_followed_unless_the_rows_are_for_calibration():
    moved = 4 * np.eye(2, 40, 5)
    adapted, nodes, figures = language.adapt_language(LANGUAGES, GRAPH, utterances(moved, 40))
    assert figures["after"]["cllr"] == pytest.approx(cllr_on_other_voices(adapted, nodes, moved), abs=0.12)
    assert figures["after"]["cllr"] < 0.4 * figures["before"]["cllr"]
    assert not language.adapt_language(LANGUAGES, GRAPH, utterances(moved, 40, use="calibration"))[1]


def test_a_new_language_is_reported_on_voices_that_its_back_end_never_met(monkeypatch):
    fitted, reported, choose, values = [], [], language._choose, language._Retuned.values

    def watched_choice(backend, graph, examples, spoken):
        fitted.append(None)
        choice = choose(backend, graph, examples, spoken)
        fitted[-1] = set(examples.owners)
        return choice

    def watched_values(retuned, examples):
        if fitted[-1]:
            assert not fitted[-1] & set(examples.owners)
            reported.extend(examples.owners)
        return values(retuned, examples)

    monkeypatch.setattr(language, "_choose", watched_choice)
    monkeypatch.setattr(language._Retuned, "values", watched_values)
    means, names = 4 * np.eye(3, 40), (*KNOWN, "rw")
    examples = utterances(means, 30, names=names)
    adapted, nodes, _ = language.adapt_language(LANGUAGES, GRAPH, examples)
    assert sorted(reported) == sorted(examples.owners) and adapted.languages == names
    assert cllr_on_other_voices(adapted, nodes, means, names) < 0.5


def test_one_voice_among_calibration_rows_leaves_folds_with_nothing_to_learn_from():
    examples = utterances(MEANS, 12, use="calibration")
    clips = [replace(clip, use="") if clip.speaker == "v0" else clip for clip in examples.clips]
    assert not language.adapt_language(LANGUAGES, GRAPH, Examples(examples.values, clips))[1]
