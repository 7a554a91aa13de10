"""Whatever a list holds, its reader gives every row or an InputError."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from voxllr.errors import InputError
from voxllr.formats.names import NameIndex
from voxllr.formats.trials import read_enrolments, read_scores, read_trials

KNOWN = {f"{kind}{number}" for kind in "mu" for number in range(9)}.__contains__
SEPARATORS = st.sampled_from("\t,;| ")
SLIPS = st.sampled_from(['"', '""', "'", ",", " ", "\t", ";", "x", "é", "inf", "nan", "-", "1", "\ufeff"])
WORDS = st.sampled_from(
    ["enroll", "test", "label", "score", "side", "party", "gender", "m1", "u1", "a", "f", "1", "0.5", "#", "\n", "\r"]
)
READERS = read_trials, read_scores, read_enrolments
LAST_COLUMNS = [(read_trials, "label", "target"), (read_scores, "score", "0.5"), (read_enrolments, "", "")]


@settings(max_examples=150)
@given(st.binary(max_size=40) | st.lists(WORDS | SLIPS | SEPARATORS, max_size=30).map("".join).map(str.encode))
def test_any_content_gives_a_result_or_an_input_error(content):
    for read in READERS:
        with suppress(InputError):
            assert len(read(content, "list", KNOWN))


@settings(max_examples=300)
@given(
    st.sampled_from(LAST_COLUMNS),
    SEPARATORS,
    st.booleans(),
    st.integers(2, 6),
    st.dictionaries(st.integers(0, 5), st.tuples(st.integers(0, 3), st.booleans(), SLIPS), max_size=3),
)
def test_slips_never_lose_a_row(kind, separator, headed, count, slips):
    read, column, value = kind
    lines = [separator.join(filter(None, ["enroll", "test", column, "notes"]))] * headed
    for number in range(count):
        cells = list(filter(None, [f"m{number}", f"u{number}", value, "fine" * headed]))
        if number in slips:
            place, before, slip = slips[number]
            place %= len(cells)
            cells[place] = slip + cells[place] if before else cells[place] + slip
        lines.append(separator.join(cells))
    with suppress(InputError):
        found = read("\n".join(lines).encode(), "list", KNOWN)
        if read is read_enrolments:
            assert len({part.line for parts in found.values() for part in parts}) == count
        else:
            assert len(found) == count


PATHS = st.lists(st.sampled_from(["a", "b", "a.b", "a.wav", "ab"]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=100)
@given(st.lists(PATHS, max_size=6), PATHS)
def test_the_index_agrees_with_a_search_of_every_name(names, wanted):
    stems = [name.rpartition(".")[0] if "." in name.rpartition("/")[2] else name for name in names]
    expected = (
        [place for place, name in enumerate(names) if name == wanted]
        or [place for place, stem in enumerate(stems) if stem == wanted]
        or [at for at, both in enumerate(zip(names, stems, strict=True)) if any(n.endswith(f"/{wanted}") for n in both)]
    )
    found = NameIndex(names).matches(wanted)
    assert set(found) <= set(expected) and len(found) == min(len(expected), 2)
