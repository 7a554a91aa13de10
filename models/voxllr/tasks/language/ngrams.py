"""Phonotactic language front-ends, on a tokeniser's sparse (M, 2) codes and counts."""

from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Bools, Floats, Ints, check_shape, unit_rows
from voxllr.frontends.phones.lattice import decode_ngrams, orders_of
from voxllr.model import Stage
from voxllr.tasks.language.classifiers import Classifier

HISTORY = 3


@dataclass(frozen=True, eq=False)
class NgramVector(Stage):
    """scale * (an n-gram's share of those of its order) ** power, of unit length (mitll-lre2011 equation 9)."""

    pooling = "sum"

    codes: Ints  # (V,) rising
    scales: Floats  # (V,)
    power: float

    def validate(self) -> None:
        check_shape("scales", self.scales, len(self.codes))

    def __call__(self, counts: Floats) -> Floats:
        codes = counts[:, 0].astype(np.int64)
        orders = orders_of(codes)
        shares = counts[:, 1] / np.bincount(orders, counts[:, 1])[orders]
        places = np.searchsorted(self.codes, codes).clip(None, len(self.codes) - 1)
        known, vector = self.codes[places] == codes, np.zeros(len(self.codes), np.float32)
        vector[places[known]] = shares[known] ** self.power
        return unit_rows(vector * self.scales)


@dataclass(frozen=True, eq=False)
class TreeClassifier(Classifier):
    """A binary decision tree over 4-gram histories, with a next-phone distribution for each language.

    Node n asks whether the phone at `positions[n]` is among `members[n]`. A leaf is its own child.
    """

    positions: Ints  # (nodes,)
    members: Bools  # (nodes, P)
    children: Ints  # (nodes, 2) for no and yes
    log_ratios: Floats  # (nodes, P, L) against the language-independent tree

    def validate(self) -> None:
        check_shape("log_ratios", self.log_ratios, *self.members.shape, len(self.languages))

    def __call__(self, counts: Floats) -> Floats:
        phones = decode_ngrams(counts[:, 0].astype(np.int64), HISTORY + 1)
        usable = (phones[:, 0] >= 0) & (phones.max(axis=1) < self.members.shape[1])
        phones, weights = phones[usable], counts[usable, 1]
        nodes, rows = np.zeros(len(phones), int), np.arange(len(phones))
        while (
            (moved := self.children[nodes, self.members[nodes, phones[rows, self.positions[nodes]]].astype(int)])
            != nodes
        ).any():
            nodes = moved
        return (weights @ self.log_ratios[nodes, phones[:, -1]] / max(weights.sum(), 1)).astype(np.float32)
