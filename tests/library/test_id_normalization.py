import pytest
from hypothesis import given
from hypothesis import strategies as st

from error_codes import raises_code
from voxllr.formats.names import NameIndex, normalize_id
from voxllr.formats.trials import read_enrolments

SPELLINGS = [
    "José Paz", "Jose\u0301 Paz", "José\xa0Paz", "José\u202fPaz", "José  Paz", " José Paz\xa0", "\u200eJosé Paz\u200b",
]  # fmt: skip


def test_spellings_that_look_alike_are_one_model_of_a_map():
    content = "".join(f"{spelling}\ta\n" for spelling in SPELLINGS).encode()
    models = read_enrolments(content, "map", {"a"}.__contains__)
    assert list(models) == ["José Paz"]
    assert len(models["José Paz"]) == len(SPELLINGS)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_finds_the_file(spelling):
    assert NameIndex(["other.wav", "José\xa0Paz.wav"]).find(spelling) == 1


def test_files_that_differ_only_in_spaces_are_found_by_their_exact_spelling():
    names = ["a b", "a\xa0b", "a  b"]
    index = NameIndex([f"{name}.wav" for name in names])
    assert [index.find(name) for name in names] == [0, 1, 2]


@pytest.mark.parametrize("identifier", ["JOSÉ", "می\u200cروم", "x²"])
def test_case_joiners_and_compatibility_characters_are_preserved(identifier):
    assert normalize_id(identifier) == identifier


@given(st.text("e\u0301 \xa0\t\u200b\u2000\ufeff") | st.text())
def test_normalization_is_idempotent(text):
    assert normalize_id(normalize_id(text)) == normalize_id(text)


def test_an_invisible_id_is_missing():
    with raises_code("missing_id", line=2):
        read_enrolments("m\ta\n\u200b\ta\n".encode(), "map", {"a"}.__contains__)
