"""Ids in the text output formats."""

import csv
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from error_codes import raises_code
from voxllr.batch.outputs import check_rttm_ids, write_languages, write_rttm
from voxllr.errors import InputError
from voxllr.formats.output_ids import validate_output_ids
from voxllr.segmentation.turns import Diarization
from voxllr.tasks.language.results import LanguageResult

UNSAFE_IDS = [
    "=HYPERLINK(A1)", '"=HYPERLINK(A1)"', '"open', "+1+1", "-1-1", "-2*A1", "@SUM(A1)", "+cmd|x!A1", "\uff1d1+1",
    "\u200b=1", "a,=1+1", 'a;"open', "a\x1bb",
]  # fmt: skip


@pytest.mark.parametrize("output_format", ["kaldi", "nist", "rttm"])
@pytest.mark.parametrize("identifier", [*UNSAFE_IDS, " =1", "a\tb", "a\nb", "a\u2028b"])
def test_an_id_with_spreadsheet_syntax_or_a_control_character_is_refused(identifier, output_format):
    with raises_code("unsafe_output_id", id=identifier, format=output_format):
        validate_output_ids(["plain", identifier], output_format)


@pytest.mark.parametrize(
    ("identifier", "accepting_formats"),
    [
        ("id1/-5KQ66/1.wav", ["ark", "kaldi", "nist", "rttm"]),
        ("+15550100.wav", ["ark", "kaldi", "nist", "rttm"]),
        ('a=b@c,reel5"', ["ark", "kaldi", "nist", "rttm"]),
        ("-xKQ66-BWC4", ["ark", "kaldi", "rttm"]),
        ("call - 1", ["nist"]),
        ("John\xa0Smith", ["nist"]),
        ("=1", ["ark"]),
    ],
)
def test_an_id_is_accepted_by_the_formats_in_which_it_stays_text(identifier, accepting_formats):
    accepted = []
    for output_format in ("ark", "kaldi", "nist", "rttm"):
        with suppress(InputError):
            validate_output_ids([identifier], output_format)
            accepted.append(output_format)
    assert accepted == accepting_formats


@given(st.text("\"'=+-@ \t\r\n,;a1", min_size=1, max_size=5))
def test_a_csv_reader_reads_an_accepted_nist_id_unchanged(identifier):
    with suppress(InputError):
        validate_output_ids([identifier], "nist")
        rows = csv.reader([f"{identifier}\t1\n", "b\t2\n"], delimiter="\t")
        assert list(rows) == [[identifier, "1"], ["b", "2"]]


@pytest.mark.parametrize("identifier", UNSAFE_IDS)
def test_language_and_rttm_writers_validate_names_and_labels(identifier):
    result = LanguageResult("ok", "en", 1.0)
    with raises_code("unsafe_output_id"):
        write_languages([identifier], [result], ["en"], "nist", "bundle")
    with raises_code("unsafe_output_id"):
        write_languages(["a.wav"], [result], ["en", identifier], "nist", "bundle")
    with raises_code("unsafe_output_id"):
        write_rttm(f"{identifier}.wav", Diarization((), ()))
    with raises_code("unsafe_output_id"):
        check_rttm_ids([f"{identifier}.wav"])
