"""How a scorer resolves ids. The files are not audio, so nothing is scored."""

from voxllr.audio.files import AudioFile
from voxllr.batch.trials import TrialScorer
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.takes import Take
from voxllr.tasks.speaker.voiceprint import Voiceprint


def test_ids_match_in_either_spelling_and_are_echoed_as_written(recognizer, tmp_path):
    (path := tmp_path / "zoë.wav").write_bytes(b"not audio")
    stored = {"José": [Take(Voiceprint.speechless(recognizer.speakers.extractor))]}
    ids = ["René", "Rene\u0301", "speaker:Jose\u0301"]
    scored = TrialScorer(recognizer.selector(), [AudioFile(path.name, path)], stored.__getitem__).score(
        ("".join(f"{name} zoe\u0308\n" for name in ids).encode(), "trials"),
        ("Rene\u0301 zoë".encode(), "map"),
        Executor(),
    )
    assert [mention.id for mention in (*scored.trials.enrolments, *scored.trials.tests)] == [*ids, "zoe\u0308"]
    assert scored.enrolments[0] == scored.enrolments[1] and scored.enrolments[2] is stored["José"]
