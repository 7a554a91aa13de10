"""The optional `pocketsphinx` package: a GMM/HMM recogniser of US English."""

from typing import Any

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import SettingsError

# The CMU dictionary's phones. Silence comes first, and stands for noises too.
PHONES = (
    "SIL", "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G", "HH", "IH", "IY", "JH",
    "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "T", "TH", "UH", "UW", "V", "W", "Y", "Z", "ZH",
)  # fmt: skip


def phone_index(name: str) -> int:
    return PHONES.index(name) if name in PHONES else 0


def open_decoder(phones: bool, **settings: Any) -> Any:
    """A decoder of words, or of `phones` under a phone bigram model."""
    try:
        import pocketsphinx
    except ModuleNotFoundError as error:
        raise SettingsError("this needs pocketsphinx: pip install 'voxllr[sphinx]'") from error
    if phones:
        settings |= {"allphone": pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin"), "lm": None, "dict": None}
    return pocketsphinx.Decoder(loglevel="FATAL", **settings)


def decode(decoder: Any, samples: Floats) -> None:
    decoder.reinit_feat()  # it would otherwise carry its noise estimate over from the last recording
    decoder.start_utt()
    decoder.process_raw((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()
