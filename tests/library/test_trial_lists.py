import tracemalloc

import numpy as np
import pytest

from error_codes import raises_code
from voxllr.errors import InputError, LimitError
from voxllr.excerpt import channel_number
from voxllr.formats import trials
from voxllr.formats.names import NameIndex, may_be_audio
from voxllr.formats.trials import read_enrolments, read_scores, read_trials

KNOWN = {"a", "b", "zoë", "a b", "enroll", "x.sph:A"}.__contains__
CLEAN = [("a", "b", 1), ("zoë", "a", 0)]


def rows(text, encoding="utf-8", known=KNOWN):
    listed = read_trials(text.encode(encoding), "list", known)
    return [
        (listed.enrolments[e].id, listed.tests[t].id, label)
        for e, t, label in zip(*listed.pairs, listed.labels, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a b target\nzoë a nontarget\n",
        "1 a b\n0 zoë a",
        "\ufeffa,b,TARGET\r\n\r\nzoë,a,NonTarget\r\n,,\r\n",
        '"a";"b";"target"\r"zoë";"a";"non-target"\r',
        "  a \t b   target \n# a note\nzoë\ta nontarget\n",
        "Enroll\tTest\tLabel\na\tb\t1\nzoë\ta\t0\n",
        "Trials for March\n\nlabel,test,enroll,notes\ntarget,b,a,fine\nnontarget,a,zoë\n",
        "Trials for March\na b target\nzoë a nontarget\n",
        "March trials\na\tb\ttarget\nzoë\ta\tnontarget\n",
        "sep=;\na;b;target;;\nzoë;a;nontarget;;\n",
        "a b 1.0\nzoë a 0.0\n",
        "1,0;a;b\n0,0;zoë;a\n",
        "a,b,Y\nzoë,a,n\n",
        "T a b\nF zoë a\n",
        ",enroll,test,is_target\n0,a,b,True\n1,zoë,a,False\n",
        "enroll test same\na b 1\nzoë a 0\n",
        "enroll,test,same,label\na,b,0,1\nzoë,a,1,0\n",
        "enroll,test,kind\na,b,target\nenroll,test,kind\nzoë,a,nontarget\n",
        "utt_a,utt_b,is_target\na,b,1\nzoë,a,0\n",
        "# test enroll label\nb a 1\na zoë 0\n",
        "# each model and its test\na b target\nzoë a nontarget\n",
        "# a note\n" * 9 + "test enroll label\nb a 1\na zoë 0\n",
        'a b target\n# the "hard ones\nzoë a nontarget\n',
        'enroll,test,label,notes\na,b,1,"first, then\nsecond, ""third"", and, more"\nzoë,a,0,5" reel\n',
        "enroll test label\na b target\nenroll test label\nzoë a nontarget\n",
    ],
)
def test_lists_as_people_save_them_equal_the_clean_one(text):
    assert rows(text) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert rows("a b target\nzoë a nontarget\n", encoding) == CLEAN


def test_nist_layouts_and_awkward_ids():
    listed = read_trials(b"modelid\tsegmentid\tside\na\tb\ta\na\tb\tb\n", "list", KNOWN)
    assert [(test.id, test.side) for test in listed.tests] == [("b", "a"), ("b", "b")]
    assert rows("a m x.sph:A\n") == [("a", "x.sph:A", -1)]
    assert rows("a b\tb\n") == rows('"a b" b\n') == [("a b", "b", -1)]
    assert rows("enroll test\n", known={"enroll", "test"}.__contains__) == [("enroll", "test", -1)]


def test_a_first_row_of_unknown_ids_is_data_not_a_header():
    assert rows("typo other\na b\n")[0] == ("typo", "other", -1)


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("", "empty_list", None),
        ("enroll,test\n", "empty_list", None),
        ("a b\n\na\n", "wrong_cell_count", 3),
        ("a b target\na b maybe\n", "invalid_label", 2),
        ("a b tarqet\na b target\n", "invalid_label", 1),
        ("a,b\n,b\n", "missing_id", 2),
        ('a b\n"a b\na b\n', "unclosed_quote", 2),
        ('a,"b\na,b\n', "unclosed_quote", 1),
        ('a b\na "b', "unclosed_quote", 2),
        ('a b\na "x\ny"\n', "unclosed_quote", 2),
        ('enroll,test,notes\na,b,"odd\nb,a,\n', "unclosed_quote", 2),
        ('enroll,test,notes\na,b,"odd\nb,a,\na,a,reel 5"\nb,b,\n', "unclosed_quote", 2),
        ('enroll,test,notes\na,b,"odd\nx,y,"odder\nb,b,\n', "unclosed_quote", 2),
        ("x y tarqet\na b target\n", "invalid_label", 1),
        ("a,b,target\na b target\nb a target\n", "wrong_cell_count", 1),
        ("a b tarqet\nenroll test label\na b target\n", "row_above_header", 1),
        ("a b 0.5\na b 1\n", "invalid_label", 1),
        ("PK\0\0\3\4", "not_plain_text", None),
    ],
)
def test_faults_name_their_line(text, code, line):
    with raises_code(code, file_name="list", line=line):
        rows(text)


def test_a_list_that_fits_two_layouts_needs_a_header():
    with raises_code("ambiguous_layout"):
        rows("1 0 1\n0 1 0\n", known={"0", "1"}.__contains__)


def test_the_limit_on_trials():
    assert len(read_trials(b"a b\n" + b"\n" * 500 + b"a b", "list", KNOWN, 2)) == 2
    for content in (b"a b\n" * 3, b"never parsed\0\n" * 500):
        with raises_code("too_many_trials", LimitError, limit=2):
            read_trials(content, "list", KNOWN, 2)


@pytest.mark.parametrize(
    "text", ["m a b", "Models\nmodelid\tsegmentid\nm\ta\nm\tb", "m,a\r\nm,b\r\n", "Models\nm f a,b"]
)
def test_enrolment_maps(text):
    models = read_enrolments(text.encode(), "map", KNOWN)
    assert {name: [part.id for part in parts] for name, parts in models.items()} == {"m": ["a", "b"]}


@pytest.mark.parametrize("text", ["a b -1.5\nb a 2", "-1.5 a b\n2 b a", "modelid;segmentid;LLR\na;b;\u22121,5\nb;a;2"])
def test_score_files(text):
    np.testing.assert_array_equal(read_scores(text.encode(), "scores").scores, [-1.5, 2])


def test_ids_resolve_to_one_file_or_say_why_not():
    index = NameIndex(["set/x/a.wav", "set/y/a.wav", "b.wav", "b.flac", "zoe\u0308.wav", "c", "c.wav"])
    assert [index.find(name) for name in ("x/a", "set\\y\\a.wav", "./b.flac", "zoë", "c")] == [0, 1, 3, 4, 5]
    for name, code in (("a", "ambiguous_id"), ("b", "ambiguous_id"), ("d", "audio_not_found")):
        with raises_code(code, id=name):
            index.find(name)
    assert list(map(may_be_audio, ["./a.wav", "__MACOSX/a.wav", "x/._a.wav", "a.TXT"])) == [True, False, False, False]


@pytest.mark.parametrize(
    "first", ["x y inf", "x y -inf", "x y NaN", "x y NA", "x y #DIV/0!", "a b oops", "a b", "s3-u1 s4-u2 1.2.3"]
)
def test_a_bad_first_score_is_not_a_title(first):
    with pytest.raises(InputError, check=lambda error: error.parameters["line"] == 1):
        read_scores(f"{first}\na b 1.5\ns1-u1 s2-u2 2.5\n".encode(), "scores")


@pytest.mark.parametrize("title", ["Scores for March", "Exported 2024-03-01", "spk1 spk2 similarity", "id1 id2 score"])
def test_titles_of_score_files(title):
    assert read_scores(f"{title}\na b 1.5\ns1-u1 s2-u2 2.5\n".encode(), "scores").scores.tolist() == [1.5, 2.5]


def test_scores_above_a_header_are_not_titles():
    with raises_code("row_above_header", line=1):
        read_scores(b"x y 0.5\nenroll test score\na b 1.5\n", "scores")


def test_a_later_row_that_reads_like_a_header_is_kept():
    known = {"a", "b", "enroll", "test"}.__contains__
    assert rows("a b target\nenroll test target\n", known=known)[1] == ("enroll", "test", 1)


def test_parties():
    text = b"enroll,test,side,party\na,b,,1\na,b,,1.0\na,b,,ANY\na,b\na,b,2.0,12\na,b,2,12\n"
    listed = read_trials(text, "list", KNOWN)
    assert [(test.side, test.party) for test in listed.tests] == [("", "1"), ("", "any"), ("", ""), ("2", "12")]
    assert listed.pairs[1].tolist() == [0, 0, 1, 2, 3, 3] and listed.enrolments[0].party == ""
    models = read_enrolments(b"party,model,file\n2.0,m,a\nAny,m,a\n,m,b\n", "map", KNOWN)
    assert [(part.id, part.party) for part in models["m"]] == [("a", "2"), ("a", "any"), ("b", "")]


@pytest.mark.parametrize("read", [read_trials, read_enrolments])
@pytest.mark.parametrize("party", ["0", "-1", "1.5", "all", "²"])
def test_other_parties_are_refused(read, party):
    with raises_code("invalid_party", line=3, value=party):
        read(f"model test party\na b 1\na b {party}\n".encode(), "list", KNOWN)


def test_channels_as_spreadsheets_write_them():
    assert list(map(channel_number, ["1.0", "2,00", " b", 8])) == [1, 2, 2, 8]
    for channel in ("1.5", "0.0", "10", ".0", "1.0.0"):
        with raises_code("invalid_channel", value=channel):
            channel_number(channel)


def test_two_spellings_of_a_model_are_one_model():
    models = read_enrolments("José a\nJose\u0301 b\n".encode(), "map", KNOWN)
    assert {name: [part.id for part in parts] for name, parts in models.items()} == {"José": ["a", "b"]}


def test_a_recording_is_never_taken_for_a_gender():
    with raises_code("invalid_gender", line=201):
        read_enrolments(b"x f a\n" * 200 + b"y a b\n", "map", KNOWN)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_a_very_long_line_is_refused_before_it_is_decoded(ending):
    content = b"a b" + ending + b"a " * 25_000_000
    rows("a b")  # imports what decoding needs

    def refuse():
        with raises_code("line_too_long", LimitError, line=2, limit=2 << 20):
            read_trials(content, "list", KNOWN)

    assert peak_bytes(refuse) < 1 << 20


def test_limits_on_ids_and_enrolment_maps(monkeypatch):
    with raises_code("id_too_long", LimitError, line=2, limit=4096):
        rows("a b\na " + "x" * 5000)
    assert len(read_enrolments(b"m" + b" a" * 20_000, "map", KNOWN)["m"]) == 20_000
    monkeypatch.setattr(trials, "MOST_ENROLLED", 3)
    with raises_code("enrollment_map_too_large", LimitError, limit=3):
        read_enrolments(b"m a b\nn a b\n", "map", KNOWN)


def test_the_index_grows_with_a_path_not_with_its_square():
    name = "d/" * 70_000 + "a.wav"
    assert peak_bytes(lambda: NameIndex([name]).find("d/d/a")) < 10 * len(name)
