import hashlib
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from error_codes import raises_code
from voxllr.tasks.language.codes import relabel
from voxllr_training.corpora import public
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.corpora.language_codes import population_priors, synonyms
from voxllr_training.corpora.splits import assign_splits, multilingual
from voxllr_training.kinds import prepare_stages
from voxllr_training.recipes.recipe import built_in, read_recipe
from voxllr_training.tasks.speaker.score_files import ScoreFiles


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "path\tspeaker\tlanguage\tgender\nin/a.wav\tZoë\tde\tf\nb c.wav\tx\t\t\n",
        "\ufeffMy corpus,,\r\n\r\nFile,Speaker ID,LANG,Sex,notes\r\n"
        'in\\a.wav,Zoë,DE,Female,"fine, really"\r\n"b c.wav",x\r\n,,,\r\n',
        "Path;Speaker;Language;Gender\nin/a.wav;Zoë;de;F\nb c.wav;x;;\n".encode("cp1252"),
        'path speaker language gender\n# a note\nin/a.wav  Zoe\u0308 de f\n"b c.wav" x\n'.encode("utf-16"),
    ],
    ids=["clean", "spreadsheet", "semicolons", "spaces"],
)
def test_manifests_as_people_save_them(text, tmp_path):
    write(tmp_path, {"m": text, "in/a.wav": "", "b c.wav": ""})
    assert read_dataset(tmp_path / "m") == [
        Clip(tmp_path / "in/a.wav", "Zoë", language="de", gender="f"),
        Clip(tmp_path / "b c.wav", "x"),
    ]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("a.wav,x\n", "missing_header", None),
        ("path,speaker\na.wav,x\nlost.wav,y\n", "audio_not_found", 3),
        ("path,speaker\na.wav,Smith, J\n", "wrong_cell_count", 2),
        ("path,speaker,start\na.wav,x,soon\n", "invalid_time", 2),
        ("path,speaker,end\na.wav,x,NaN\n", "invalid_time", 2),
        ("path,speaker\na.wav,Jo\na.wav,jo\n", "speakers_differ_in_case", None),
        ("path,speaker\na.wav,N/A\n", "no_labelled_audio", None),
        ('path,speaker\na.wav,"x\na.wav,y\n', "unclosed_quote", 2),
        ('path,speaker\na.wav,"x\ny"\n', "unclosed_quote", 2),
        ('path\tspeaker\ttext\na.wav\tx\t"So\na.wav\ty\tit goes"\n', "unclosed_quote", 2),
        ("a.wav,x\npath,speaker\na.wav,y\n", "row_above_header", 1),
        ("path,speaker,channel\na.wav,x,1.5\n", "invalid_channel", 2),
        pytest.param(f"path,speaker\n# {'x' * 300}\n{'x' * 300},x\n", "audio_not_found", 3, id="long"),
        ("path,speaker\n", "no_labelled_audio", None),
    ],
)
def test_manifest_faults_name_their_line(text, code, line, tmp_path):
    with raises_code(code, line=line):
        read_dataset(write(tmp_path, {"m": text, "a.wav": ""}) / "m")


def test_a_manifest_from_pandas(tmp_path):
    text = 'language,path,speaker,channel,text\nde,a.wav,x,2.0,"So, it\ngoes"\n#N/A,a.wav,y,,\n'
    assert read_dataset(write(tmp_path, {"m": text, "a.wav": ""}) / "m") == [
        Clip(tmp_path / "a.wav", "x", language="de", channel="2"),
        Clip(tmp_path / "a.wav", "y"),
    ]


def test_the_channel_of_a_kaldi_segment_counts_from_zero(tmp_path):
    def channels(segments):
        files = {"wav.scp": "r a.sph\np sph2pipe -c 2 a.sph |\n", "segments": segments, "utt2spk": "u s", "a.sph": ""}
        return [clip.channel for clip in read_dataset(write(tmp_path, files))]

    assert channels("u r 0 1 0\nv r 0 1 1\nw r 0 1\nx p 0 1 0\n") == ["1", "2", "", "2"]
    for segment, code in (
        ("r 0 1 A", "invalid_kaldi_channel"),
        ("r 0 1 8", "invalid_kaldi_channel"),
        ("p 0 1 1", "invalid_kaldi_channel"),
        ("r 0 1 0 0", "invalid_kaldi_segment"),
    ):
        with raises_code(code, file_name=str(tmp_path / "segments"), line=1):
            channels(f"u {segment}")


def test_kaldi_files_may_spell_an_id_differently(tmp_path):
    files = {
        "wav.scp": "e\u0301 a",
        "segments": "ü é 0 1",
        "utt2spk": "u\u0308 Zoe\u0308",
        "spk2gender": "Zoë f",
        "a": "",
    }
    assert read_dataset(write(tmp_path, files)) == [Clip(tmp_path / "a", "Zoë", "é", gender="f", start=0, end=1)]


def test_a_key_and_its_scores_may_spell_an_id_differently(tmp_path):
    write(tmp_path, {"scores": "Zoë b 2\nc Zoë -1\n", "key": "c Zoe\u0308 nontarget\nZoe\u0308 b target\n"})
    assert ScoreFiles.read([tmp_path / "scores"], tmp_path / "key").first.scores.tolist() == [-1, 2]


def test_a_kaldi_directory(tmp_path):
    files = {
        "wav.scp": f"\ufeffr1 /opt/bin/sph2pipe -f wav -p -c 2 {tmp_path}/a.sph |\r\nr2\tb c.wav\r\n",
        "segments": "u1 r1 0.5 2\nu2 r2 0 -1\n",
        "utt2spk": "u1 s\nu2 t\n",
        "utt2lang": "u1 EN\n",
        "spk2gender": "s F\n",
    }
    assert read_dataset(write(tmp_path, {**files, "a.sph": "", "b c.wav": ""})) == [
        Clip(tmp_path / "a.sph", "s", "r1", "en", "f", channel="2", start=0.5, end=2),
        Clip(tmp_path / "b c.wav", "t", "r2", start=0),
    ]


@pytest.mark.parametrize(
    "command", ["touch {0}/ran |", "sph2pipe -f wav {0}/a.sph; touch {0}/ran |", "sph2pipe -t 1:2 {0}/a.sph |"]
)
def test_other_commands_are_refused_by_name_and_never_run(command, tmp_path):
    write(tmp_path, {"wav.scp": f"u {command.format(tmp_path)}\n", "utt2spk": "u s\n", "a.sph": ""})
    with raises_code("unsupported_kaldi_command", line=1, command=command.split()[0]):
        read_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_folders_are_languages_or_speakers(tmp_path):
    write(
        tmp_path,
        dict.fromkeys(
            [
                "l/de/a.wav",
                "l/French/x/b.wav",
                "l/de/notes.txt",
                "s/bob/monday/a.wav",
                "s/tom/.DS_Store",
                "s/tom/b.wav",
            ],
            "",
        ),
    )
    assert [(clip.language, clip.speaker) for clip in read_dataset(tmp_path / "l")] == [
        ("french", "French/x"),
        ("de", ""),
    ]
    assert [(clip.speaker, clip.session) for clip in read_dataset(tmp_path / "s")] == [
        ("bob", "bob/monday"),
        ("tom", ""),
    ]


def test_splits_keep_speakers_together_and_test_rows_out():
    clips = assign_splits([Clip(Path(str(n)), f"s{n % 20}", split="test" if n == 0 else "") for n in range(100)])
    held, rest = ({clip.speaker for clip in select(clips, split=name)} for name in ("dev", "TRAIN"))
    assert len(clips) == 99 and len(held) == 5 and not held & rest
    with raises_code("no_matching_rows", value="eval", values=["dev", "train"]):
        select(clips, split="eval")


def test_a_corpus_of_one_language_does_not_train_languages():
    clips = [
        Clip(Path(), language=language, corpus=corpus)
        for language, corpus in (("en", "books"), ("en", "many"), ("de", "many"))
    ]
    assert multilingual(clips) == clips[1:]


def test_two_labels_for_one_language():
    assert synonyms(["fa", "farsi", "pers", "de", "de-ch", "nn", "no"]) == [["fa", "farsi", "pers"]]
    assert [relabel(label, ["en", "jv"]) for label in ("english", "eng", "jw", "xx")] == ["en", "en", "jv", "xx"]
    priors = population_priors(["en", "nl", "la"])
    assert priors["en"] > priors["nl"] > priors["la"] > 0


@pytest.mark.parametrize("name", built_in())
def test_built_in_recipes_are_consistent(name):
    prepare_stages(recipe := read_recipe(name))
    assert recipe.description and (recipe.speaker or recipe.language)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("stages.ubm.component = 3", "invalid_stage_setting"),
        ("stages.ubm.components = 0", "invalid_stage_setting"),
        ('stages.mel.kind = "mell"', "unknown_stage_kind"),
        ('stages.ubm.input = "nothing"', "unknown_stage"),
        ("stages = [", "invalid_toml"),
    ],
)
def test_a_slip_in_a_recipe_is_reported_before_training(text, code, tmp_path):
    with raises_code(code):
        prepare_stages(read_recipe(str(write(tmp_path, {"r.toml": f'\ufeffextends = "default"\r\n{text}'}) / "r.toml")))


def test_librispeech_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    files = {f"LibriSpeech/dev-clean/84/{chapter}/{n}.flac": "" for chapter in (1, 2) for n in range(8)}
    write(tmp_path, {**files, "LibriSpeech/SPEAKERS.TXT": ";ID |SEX| SUBSET\n84 | F | dev-clean\n"})
    with tarfile.open(archive := tmp_path / "dev-clean.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "LibriSpeech", "LibriSpeech")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("VOXLLR_LIBRISPEECH_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("VOXLLR_CACHE", str(tmp_path / "cache"))
        with raises_code("download_failed"):
            public.fetch("librispeech-dev")
        monkeypatch.setitem(
            public.DATASETS, "librispeech-dev", {archive.name: hashlib.sha256(archive.read_bytes()).hexdigest()}
        )
        clips = public.fetch("librispeech-dev")
        server.shutdown()
    assert len(clips) == 8 and {(clip.speaker, clip.session, clip.gender) for clip in clips} == {
        ("ls-84", "1", "f"),
        ("ls-84", "2", "f"),
    }
    assert public.fetch("librispeech-dev") == clips


def test_parties_tell_trials_apart_in_scores_and_are_refused_in_a_manifest(tmp_path):
    scores, key = "enroll test party LLR\na b 1 2\na b 2 -1\n", "enroll test party label\na b 2 0\na b 1 1\n"
    write(tmp_path, {"scores": scores, "key": key, "list.csv": "path,speaker,party\nkey,a,1\n"})
    assert ScoreFiles.read([tmp_path / "scores"], tmp_path / "key").first.scores.tolist() == [-1, 2]
    with raises_code("party_not_allowed"):
        read_dataset(tmp_path / "list.csv")
