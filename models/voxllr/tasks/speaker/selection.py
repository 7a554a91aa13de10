"""Whose speech in a recording is scored: its only person's, a chosen party's, any party's, or all but known voices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from os import PathLike, fspath

from voxllr.arrays import Bools
from voxllr.audio import Audio
from voxllr.audio.files import AnyAudio, AudioFile, as_audio
from voxllr.errors import ChannelError, CodedWarning, InputError
from voxllr.excerpt import ANY
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.turns import PartySummary, summaries
from voxllr.tasks.speaker.engine import SUSPICION, SpeakerEngine
from voxllr.tasks.speaker.ignoring import EnrolledVoice, decide_ignored
from voxllr.tasks.speaker.takes import Side, Take, merged, take_of
from voxllr.tasks.speaker.voiceprint import Voiceprint

SpeakerInput = AnyAudio | Voiceprint | Take

CANNOT_DIARIZE = "this bundle cannot tell who speaks when; use the embedded one, or train it again"
EVERY_PARTY = "diarization lists every party, so it takes no `party`; their number is `parties`"
ALL_IGNORED = CodedWarning("all of the speech is by voices in `ignore`", code="all_speech_ignored")


@dataclass(frozen=True, eq=False)
class Place:
    """Where a party is in a recording, without its samples."""

    channel: int  # an index of the segmenter's results
    frames: Bools


def find_parties(
    engine: SpeakerEngine, channels: Sequence[Party], count: int | None = None, leaning: float = 0.0
) -> list[tuple[Place, Party]]:
    """Everyone who speaks, in order of first speech. In a call, a `count` of its channels means one person on each."""
    if count and count < len(channels):
        raise InputError(
            f"parties is {count}, but each of {len(channels)} channels has a party of its own",
            code="too_few_parties",
            parties=count,
            channel_count=len(channels),
        )
    if count and count > len(channels) > 1:
        raise InputError(
            f"parties is {count}, but which of the {len(channels)} channels holds several is not known; leave it "
            "out, or choose a `channel` and give that channel's number of parties",
            code="ambiguous_party_count",
            parties=count,
            channel_count=len(channels),
        )
    each = 1 if count and len(channels) > 1 else count
    if each and each > 1 and not engine.backend.diarizer:
        raise InputError(CANNOT_DIARIZE, code="diarization_unsupported")
    found = [
        (Place(index, frames), party)
        for index, speech in enumerate(channels)
        for frames in engine.people(speech, each, leaning=leaning)
        if (party := engine.only(speech, frames)).spans
    ]
    return sorted(found, key=lambda item: item[1].frames[0])


def numbered[Item](found: Sequence[Item], party: str) -> Item:
    if int(party) > len(found):
        raise InputError(
            f"party {party} was requested, but {len(found)} were detected; if more speak, set `parties` to their count",
            code="party_not_found",
            party=int(party),
            party_count=len(found),
        )
    return found[int(party) - 1]


def name_warnings(file: AudioFile, audio: Audio, take: Take) -> tuple[CodedWarning, ...]:
    """Return the warnings of `take`, each naming `file`. The first are those of its `audio`, which do already."""
    return (*audio.warnings, *map(file.name_warning, take.warnings[len(audio.warnings) :]))


@dataclass(frozen=True, eq=False)
class Selector:
    """`ignore` holds the voices to leave out of every recording."""

    engine: SpeakerEngine
    ignore: Sequence[Side] = ()

    def takes(self, given: SpeakerInput, test: bool = False) -> list[Take]:
        """For a voiceprint, a take for each of its recordings. For audio one, or with `party=any` one for each party.

        An `AudioFile` is not held in memory, but read again if a passage has to be set aside.
        """
        if isinstance(given, Take):
            self.engine.checked(given.voiceprint)
            return [given]
        if isinstance(given, Voiceprint):
            return Take.all_of(self.engine.checked(given))
        audio = as_audio(given)
        if not isinstance(given, AudioFile):
            name = fspath(given) if isinstance(given, str | PathLike) else None
            return [replace(take, name=name) for _, take in self.choose(audio, test)]
        with given.naming_errors():
            chosen = self.choose(audio, test)
        return [
            replace(
                take,
                name=given.name,
                read=partial(self._read, given.read, place) if given.rereadable else take.read,
                warnings=name_warnings(given, audio, take),
            )
            for place, take in chosen
        ]

    def voices(self, given: SpeakerInput) -> list[Side]:
        """A side for each person in a recording, or the one of a voiceprint."""
        if isinstance(given, EnrolledVoice):
            return [[given]]
        name = given.name if isinstance(given, AudioFile) else None
        if isinstance(given, Take | Voiceprint):
            sides: list[Side] = [self.takes(given)]
        else:
            audio = as_audio(given)
            sides = [[take] for _, take in self.choose(replace(audio, party=audio.party or ANY), test=True)]
        if not (heard := [side for side in sides if merged(side).status == "ok"]):
            raise InputError(
                "a recording in `ignore` holds too little speech to know its voice by",
                code="ignore_insufficient_speech",
            )
        return [[Take(merged(side), name=name)] for side in heard]

    def remove_ignored(
        self, parties: Sequence[Party], first_number: int = 1
    ) -> tuple[list[Party], tuple[CodedWarning, ...]]:
        """Return the `parties` that are not ignored, and warnings that number them from `first_number`."""
        takes = [replace(self._take(party), party=number) for number, party in enumerate(parties, first_number)]
        decision = decide_ignored(self.engine, takes, self.ignore)
        return list(compress(parties, decision.kept_mask)), decision.warnings

    def _read(self, read: Callable[[], Audio], place: Place | None) -> Party:
        speech = self.engine.pipeline.parties(read())[place.channel if place else 0]
        return self.engine.only(speech, place.frames) if place else speech

    def choose(self, audio: Audio, test: bool = False) -> list[tuple[Place | None, Take]]:
        if audio.party == ANY and not test:
            raise InputError(
                "party=any is for the test side; here, choose a party by its number", code="party_any_unsupported"
            )
        channels = self.engine.pipeline.parties(audio)
        if (audio.parties or 0) > len(channels) and not self.engine.backend.diarizer:
            raise InputError(CANNOT_DIARIZE, code="diarization_unsupported")
        if (audio.party or self.ignore) and not self.engine.backend.diarizer:
            warning = CodedWarning(f"each channel counts as one party: {CANNOT_DIARIZE}", code="channels_as_parties")
            audio = replace(audio, warnings=(*audio.warnings, warning))
        chosen = self._among(channels, audio) if audio.party or self.ignore else [(None, self._whole(channels, audio))]
        return [(place, replace(take, warnings=audio.warnings + take.warnings)) for place, take in chosen]

    def _whole(self, channels: Sequence[Party], audio: Audio) -> Take:
        if len(channels) > 1:
            numbers = " and ".join(str(party.channel) for party in channels)
            raise ChannelError(
                f"channels {numbers} hold different parties; choose one with `channel` or `party`, or set `ignore`",
                code="channel_required",
                channels=[party.channel for party in channels],
            )
        voiceprint, people, suspects = self.engine.hear(speech := channels[0], audio.parties)
        take = take_of(speech, voiceprint)
        if len(people) == 1:
            parts = (self.engine.only(speech, frames) for frames in suspects)
            return replace(take, suspects=[self.engine.voiceprint_of(part, check_voices=False) for part in parts])
        parties = summaries([party for frames in people if (party := self.engine.only(speech, frames)).spans])
        return replace(take, parties=parties, warnings=(_how_to_choose(parties),))

    def _among(self, channels: Sequence[Party], audio: Audio) -> list[tuple[Place | None, Take]]:
        if not (found := find_parties(self.engine, channels, audio.parties)):
            return [(None, self._whole(channels[:1], audio))]
        suspects: list[Voiceprint] = []
        if len(found) == 1 and self.ignore and not audio.party:
            sensitive = find_parties(self.engine, channels, audio.parties, SUSPICION)
            if len(sensitive) > 1:
                candidates = [(location, self._take(party)) for location, party in sensitive]
                if chosen := self._find_beside_ignored(candidates):
                    return [chosen]
                suspects = [take.voiceprint for _, take in candidates]
        everyone = summaries([party for _, party in found])
        listed = everyone if len(found) > 1 else ()
        wanted = everyone if audio.party in (None, ANY) else [numbered(everyone, str(audio.party))]
        takes = [replace(self._take(found[item.party - 1][1]), party=item.party, parties=listed) for item in wanted]
        decision = decide_ignored(self.engine, takes, self.ignore)
        kept = [
            replace(take, warnings=decision.warnings, suspects=suspects) for take in compress(takes, decision.kept_mask)
        ]
        if len(kept) == 1 or (kept and audio.party == ANY):
            return [(found[int(take.party or 1) - 1][0], take) for take in kept]
        left = [everyone[int(take.party or 1) - 1] for take in kept]
        seconds = round(sum(item.speech_seconds for item in left), 2)
        voiceprint = Voiceprint(self.engine.extractor, "multiple_speakers" if kept else "insufficient_speech", seconds)
        warning = _how_to_choose(left) if kept else ALL_IGNORED
        return [(None, Take(voiceprint, parties=listed, warnings=(warning, *decision.warnings)))]

    def _take(self, party: Party) -> Take:
        # Without a diarizer, a channel of a call may still hold two voices.
        return take_of(party, self.engine.voiceprint_of(party, check_voices=not self.engine.backend.diarizer))

    def _find_beside_ignored(self, candidates: Sequence[tuple[Place, Take]]) -> tuple[Place | None, Take] | None:
        """Return the one of the `candidates`, which seemed to be one party, that is not an ignored voice.

        If some of them may be ignored voices but no single one remains, the status is `multiple_speakers`. None means
        that `ignore` does not tell them apart.
        """
        decision = decide_ignored(self.engine, [take for _, take in candidates], self.ignore)
        if len(kept := list(compress(candidates, decision.kept_mask))) == 1:
            [(location, take)] = kept
            return location, replace(take, warnings=decision.warnings)
        if decision.probable_mask.all() or not decision.probable_mask.any():
            return None
        seconds = round(sum(take.voiceprint.speech_seconds for _, take in candidates), 2)
        warning = CodedWarning(
            f"a voice in `ignore` may speak besides another; set `parties={len(candidates)}` and choose with `party`",
            code="ignored_voice_not_separated",
            party_count=len(candidates),
        )
        voiceprint = Voiceprint(self.engine.extractor, "multiple_speakers", seconds)
        return None, Take(voiceprint, warnings=(warning, *decision.warnings))


def _how_to_choose(parties: Sequence[PartySummary]) -> CodedWarning:
    listed = ", ".join(f"party {item.party} for {item.speech_seconds:.0f} s" for item in parties)
    return CodedWarning(
        f"several people speak ({listed}); choose one with `party`, leave out known voices with `ignore`, "
        "or on the test side set `party=any`",
        code="multiple_parties",
        parties=[item.party for item in parties],
        speech_seconds=[item.speech_seconds for item in parties],
    )
