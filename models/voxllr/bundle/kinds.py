"""The name under which a bundle or a recipe refers to each kind of model."""

from voxllr.frontends import adaptive, frames, quality, vectors
from voxllr.frontends.networks import embedding, weights, whisper
from voxllr.frontends.phones import tokenisers
from voxllr.maths import gmm, spectral, subspace
from voxllr.model import Model
from voxllr.pipeline import graph
from voxllr.segmentation import detector, segmenter
from voxllr.tasks.language import backend as language
from voxllr.tasks.language import classifiers, ngrams, supervectors
from voxllr.tasks.speaker import backend as speaker
from voxllr.tasks.speaker import calibration, embedding_backend, traits, vbx, voice_check
from voxllr.tasks.speaker.scorers import gender, jfa, mllr, normalisation, plda, scorer, svm

# A name is part of the bundle format. As keyword arguments, the names cannot repeat.
_KINDS: dict[str, type[Model]] = dict(  # noqa: C408
    graph=graph.Graph,
    node=graph.Node,
    segmenter=segmenter.Segmenter,
    network_detector=detector.NetworkDetector,
    gmm_detector=detector.GmmDetector,
    quality=quality.Quality,
    quality_and_bandwidth=quality.QualityAndBandwidth,
    seconds=quality.Seconds,
    filterbank=spectral.Filterbank,
    log_mel=frames.LogMel,
    rasta=frames.Rasta,
    cepstra=frames.Cepstra,
    deltas=frames.Deltas,
    shifted_deltas=frames.ShiftedDeltas,
    normalise=frames.Normalise,
    gaussianise=frames.Gaussianise,
    voiced=frames.Voiced,
    statistics=frames.Statistics,
    moments=frames.Moments,
    vtln=adaptive.Vtln,
    compensation=adaptive.Compensation,
    rdlt=adaptive.Rdlt,
    gmm=gmm.Gmm,
    subspace=subspace.Subspace,
    ivector=vectors.IVector,
    mean_and_deviation=vectors.MeanAndDeviation,
    join=vectors.Join,
    direction=vectors.Direction,
    projection=vectors.Projection,
    frame_projection=vectors.FrameProjection,
    rank_normalise=vectors.RankNormalise,
    weights=weights.Weights,
    whisper=whisper.Whisper,
    network=embedding.Network,
    embedding=embedding.Embedding,
    pieces=embedding.Pieces,
    voice_and_channel=embedding.VoiceAndChannel,
    hybrid_tokeniser=tokenisers.HybridTokeniser,
    cluster_tokeniser=tokenisers.ClusterTokeniser,
    sphinx_tokeniser=tokenisers.SphinxTokeniser,
    ctc_tokeniser=tokenisers.CtcTokeniser,
    ngram_vector=ngrams.NgramVector,
    tree_classifier=ngrams.TreeClassifier,
    cosine=scorer.Cosine,
    plda=plda.Plda,
    jfa=jfa.Jfa,
    jfa_linear=jfa.JfaLinear,
    jfa_sides=jfa.JfaSides,
    jfa_compact=jfa.JfaCompact,
    jfa_frames=jfa.JfaFrames,
    phone_gmm=mllr.PhoneGmm,
    phone_statistics=mllr.PhoneStatistics,
    mllr_transforms=mllr.MllrTransforms,
    enrolment_svm=svm.EnrolmentSvm,
    cohort=normalisation.Cohort,
    normalised=normalisation.Normalised,
    pitch_votes=gender.PitchVotes,
    by_gender=gender.ByGender,
    calibration=calibration.Calibration,
    reference=traits.Reference,
    traits=traits.Traits,
    diarizer=vbx.Diarizer,
    voice_check=voice_check.VoiceCheck,
    speaker_backend=speaker.SpeakerBackend,
    embedding_backend=embedding_backend.EmbeddingBackend,
    gaussian_classifier=classifiers.GaussianClassifier,
    linear_classifier=classifiers.LinearClassifier,
    mean_scores=classifiers.MeanScores,
    statistics_classifier=supervectors.StatisticsClassifier,
    duration=language.Duration,
    term=language.Term,
    tier=language.Tier,
    out_of_set_gaussian=language.OutOfSetGaussian,
    outsiders=language.Outsiders,
    open_set=language.OpenSet,
    language_backend=language.LanguageBackend,
)
MODELS = {name.replace("_", "-"): kind for name, kind in _KINDS.items()}
_NAMES = {kind: name for name, kind in MODELS.items()}


def kind_of(model: Model) -> str:
    return _NAMES[type(model)]


def model_class(kind: str) -> type[Model]:
    if kind not in MODELS:
        raise ValueError(f"this version of voxllr knows no model of the kind {kind!r}")
    return MODELS[kind]
