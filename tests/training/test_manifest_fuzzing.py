"""Whatever a manifest or a Kaldi directory holds, its reader gives every row or an InputError."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxllr.errors import InputError
from voxllr_training.corpora.datasets import read_dataset

ROWS = 5
SLIPS = st.dictionaries(
    st.integers(0, ROWS - 1),
    st.tuples(
        st.integers(0, 4),
        st.booleans(),
        st.sampled_from(['"', '"', "'", ",", " ", "\t", ";", "|", "\\", "é", "nan", "-", "\0", "x" * 300]),
    ),
    max_size=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("fuzzed")
    for number in range(ROWS):
        (made / f"{number}.wav").touch()
    return made


def lines(template, separator, slips):
    for number in range(ROWS):
        cells = template.format(number).split()
        if number in slips:
            place, before, slip = slips[number]
            place %= len(cells)
            cells[place] = slip + cells[place] if before else cells[place] + slip
        yield separator.join(cells) + "\n"


@settings(max_examples=120)
@given(st.sampled_from("\t,;| "), SLIPS)
def test_slips_never_lose_a_row_of_a_manifest(folder, separator, slips):
    header = separator.join(["path", "speaker", "channel", "start", "text"])
    (folder / "m").write_text(header + "\n" + "".join(lines("{0}.wav s{0} 1 0.5 so", separator, slips)), "utf-8")
    with suppress(InputError):
        assert len(read_dataset(folder / "m")) == ROWS


@settings(max_examples=60)
@given(st.sampled_from(["wav.scp", "segments", "utt2spk"]), SLIPS)
def test_slips_never_lose_a_kaldi_utterance(folder, slipped, slips):
    for name, template in {"wav.scp": "r{0} {0}.wav", "segments": "u{0} r{0} 0 1 0", "utt2spk": "u{0} s{0}"}.items():
        (folder / name).write_text("".join(lines(template, " ", slips if name == slipped else {})), "utf-8")
    with suppress(InputError):
        assert len(read_dataset(folder)) == ROWS
