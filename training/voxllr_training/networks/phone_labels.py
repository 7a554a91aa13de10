"""Model-labelled phone states: English speech as pocketsphinx recognises and aligns it."""

from collections.abc import Iterable, Iterator

import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.frontends.phones.sphinx import decode, open_decoder, phone_index
from voxllr.frontends.phones.tokenisers import STATES
from voxllr.maths.spectral import HOP


def label_states(recordings: Iterable[Floats]) -> Iterator[tuple[Floats, Ints]]:
    """Each recording that can be aligned, with 3 * phone + state for every 10 ms."""
    # Narrow beams cost some words, but a wrong word mostly sounds like the right one.
    decoder = open_decoder(False, fwdflat=False, bestpath=False, beam=1e-30, wbeam=1e-16, pbeam=1e-30, maxhmmpf=1500)
    for samples in recordings:
        decoder.activate_search()
        decode(decoder, samples)
        try:
            decoder.set_alignment()
            decode(decoder, samples)
        except RuntimeError:
            continue
        labels = np.ones(len(samples) // HOP, np.int64)
        for phone in decoder.get_alignment().phones():
            for index, state in enumerate(phone):
                labels[state.start + 1 :][: state.duration] = STATES * phone_index(phone.name) + index
        yield samples[: len(labels) * HOP], labels
