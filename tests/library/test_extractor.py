"""The extractor id follows what voiceprints hold, and nothing else."""

from dataclasses import dataclass, replace

import pytest

from voxllr.bundle import kinds
from voxllr.bundle.extractor import extractor_id
from voxllr.frontends.networks import whisper
from voxllr.segmentation import detector, windows
from voxllr.segmentation.segmenter import Segmenter


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (windows, "_LEVEL", 0.1),
        (windows, "_MARGIN", 14),
        (windows, "_DITHER", 2 * windows._DITHER),
        (windows, "_SPLIT", 1.0),
        (detector, "_FAINT_DB", 30),
        (detector, "FILTERBANK", replace(detector.FILTERBANK, high=4000.0)),
    ],
)
def test_a_constant_of_the_code_changes_it(recognizer, monkeypatch, module, name, value):
    before = replace(recognizer.bundle).extractor
    monkeypatch.setattr(module, name, value)
    assert replace(recognizer.bundle).extractor != before


def test_whispers_graph_counts_only_where_voiceprints_use_it(recognizer, monkeypatch):
    def both():
        bundle = replace(recognizer.bundle)
        return bundle.extractor, extractor_id(bundle.segmenter, ["whisper"], bundle.graph.upto(["whisper"]))

    without, with_whisper = both()
    monkeypatch.setattr(whisper, "GRAPH_VERSION", whisper.GRAPH_VERSION + 1)
    assert both()[0] == without and both()[1] != with_whisper


def test_a_new_field_counts_only_once_it_is_set(recognizer, monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Later(Segmenter):
        novelty: float = 0.0

    monkeypatch.setitem(kinds._NAMES, Later, "segmenter")
    bundle = recognizer.bundle
    later = Later(**bundle.segmenter.__getstate__())
    assert replace(bundle, segmenter=later).extractor == bundle.extractor
    assert replace(bundle, segmenter=replace(later, novelty=1.0)).extractor != bundle.extractor
