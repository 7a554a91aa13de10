"""Which trials `eval` measures, and what it says of them."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from error_codes import raises_code
from helpers import SAMPLES, encode, page_text, run, speech
from voxllr_training.augmentation.codecs import telephone
from voxllr_training.corpora.clips import Clip
from voxllr_training.tasks.speaker.design import Design
from voxllr_training.tasks.speaker.keys import read_design
from voxllr_training.tasks.speaker.scoring import labelled
from voxllr_training.validate import MEASURES

ROWS = (
    ("known", "1", "room"),
    ("known", "2", "room"),
    ("known", "2", "room"),
    ("test", "2", "car"),
    ("test", "3", "car"),
)
CLIPS = [
    Clip(
        Path(f"/{speaker}/{n}.wav"), speaker, session, gender=gender, condition=condition, role=role, id=f"{speaker}{n}"
    )
    for speaker, gender in zip("abcd", ["f", "f", "m", ""], strict=True)
    for n, (role, session, condition) in enumerate(ROWS)
]


def trials(design):
    return {
        (tuple(design.clips[row].id for row in design.enrolments[first]), design.clips[second].id, target)
        for first, second, target in zip(*design.pairs, design.targets, strict=True)
    }


@pytest.mark.parametrize(("known", "sets"), [(None, ["012"]), (1, "012"), (2, ["01"]), (5, ["012"])])
def test_roles_give_the_trials_of_a_plain_loop(known, sets):
    named, expected = {clip.id: clip for clip in CLIPS}, set()
    for speaker, members, test in product("abcd", sets, (clip for clip in CLIPS if clip.role == "test")):
        held = [named[speaker + n] for n in members]
        same = speaker == test.speaker
        if test.session not in {clip.session for clip in held} if same else {held[0].gender, test.gender} != {"f", "m"}:
            expected.add((tuple(clip.id for clip in held), test.id, same))
    assert trials(Design.of(CLIPS, known)) == expected


def test_a_design_counts_itself_and_names_its_weaknesses():
    design = Design.of(CLIPS)
    assert design.counts() == {"sessions": 12, "recordings": 20, "known_recordings": [3, 3]}
    assert [name for name, _ in labelled(design, "condition")] == ["condition room against car"]
    [warning] = design.warnings()
    assert warning.startswith("12 of 16 different-speaker trials have a speaker of unknown gender")
    assert "no different-speaker trials" in Design.all_pairs(CLIPS[:5]).fault
    with raises_code("unknown_role", value="knwon"):
        Design.of([*CLIPS, replace(CLIPS[0], role="knwon")])


def test_a_key_names_ids_files_sides_and_models(tmp_path):
    (key := tmp_path / "key").write_text("A a/3 target\nA c4:B nontarget\nb0 b4 target\n")
    (models := tmp_path / "models").write_text("A a0 a/1.wav\n")
    design = read_design(CLIPS, key, models)
    assert trials(design) == {(("a0", "a1"), "a3", True), (("a0", "a1"), "c4", False), (("b0",), "b4", True)}
    assert [clip.id for clip in design.clips if clip.channel == "2"] == ["c4"]
    mixed, within = design.warnings()
    assert "1 different-speaker trials pair a man" in mixed and "1 same-speaker trials lie within one session" in within
    for text, code in (
        ("a0 b3 target\na0 c3 nontarget", "label_contradicts_data"),
        ("a0 a3 target\na0 z nontarget", "audio_not_found"),
        ("a0 a3 target\na0 3.wav nontarget", "ambiguous_id"),
        ("a0 a3 target", "missing_trial_class"),
    ):
        key.write_text(text)
        with raises_code(code):
            read_design(CLIPS, key)


def test_eval_with_a_key_gives_the_figures_of_score(loaded):
    key = SAMPLES / "trials.txt"
    found = json.loads(run("eval", "--data", SAMPLES, "--key", key, "--json").stdout)
    scored = json.loads(run("score", key, "--audio", SAMPLES, "--format", "json").stdout)
    assert found["speaker"]["fusion"] == pytest.approx(scored["metrics"])
    assert found["speaker"]["design"]["speakers"] == 3 and found["speaker"]["intervals"] == {}
    assert "only 2 of the speakers" in found["warnings"][-1] and found["provenance"]["bundle"] == scored["bundle"]


def test_a_case_is_covered_only_among_enough_recordings_like_it():
    bandwidth = MEASURES[1]
    wide, mixed = np.full(20, 7700), np.r_[3400, np.full(19, 7700)]
    cases = (7800, wide), (7000, wide), (3400, mixed), (3400, mixed[:5]), (5500, mixed[:2])
    assert [bandwidth.coverage("", *case).covered for case in cases] == [True, False, False, True, False]


def test_a_report_says_that_a_call_lies_outside_a_wideband_validation(loaded, tmp_path):
    rows = "john-1.ogg,john,known", "john-2.ogg,john,questioned", "cori-1.ogg,cori,questioned"
    (data := tmp_path / "m.csv").write_text("\n".join(["path,speaker,role", *(f"{SAMPLES}/{row}" for row in rows)]))
    (call := tmp_path / "call.wav").write_bytes(encode(telephone(speech("john-2"))))
    run("verify", SAMPLES / "john-1.ogg", call, "--validation", data, "--report", out := tmp_path / "case.html")
    text = page_text(out.read_text())
    outside = text.partition("lies outside what was validated")[2].partition(".")[0]
    assert "questioned bandwidth" in outside and "known bandwidth" not in outside
    assert "this case: +" in text and "holds the case's own file" in text and "95% interval" not in text
