"""One binary decision tree over 4-gram histories, adapted to each language (but-lre2009 section 6.5)."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from scipy.special import xlogy

from voxllr.arrays import Bools, Floats, Ints
from voxllr.frontends.phones.lattice import decode_ngrams, orders_of
from voxllr.tasks.language.ngrams import HISTORY, TreeClassifier
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job
from voxllr_training.tasks.language.estimators.phonotactic import language_counts


def _log_likelihood(counts: Floats) -> float:
    return float(xlogy(counts, counts).sum() - xlogy(counts.sum(), counts.sum()))


def best_question(table: Floats, least: float) -> tuple[float, Bools]:
    """Split the rows of (phones in a position, next phones) counts in two, to raise the likelihood most."""
    shares = (table + 1e-9) / (table + 1e-9).sum(axis=1, keepdims=True)
    spread = (np.sqrt(shares) - np.sqrt(table.sum(axis=0) / table.sum())) * np.sqrt(table.sum(axis=1, keepdims=True))
    members = np.linalg.svd(spread)[0][:, 0] > 0
    for _ in range(5):
        no, yes = (table[side].sum(axis=0) + 0.1 for side in (~members, members))
        members = table @ np.log(yes / yes.sum() / (no / no.sum())) > 0
    no, yes = (table[side].sum(axis=0) for side in (~members, members))
    gain = _log_likelihood(no) + _log_likelihood(yes) - _log_likelihood(no + yes)
    return gain if min(no.sum(), yes.sum()) >= least else 0.0, members


def grow_tree(
    languages: tuple[str, ...], ngrams: Ints, counts: Any, depth: int, least: float, relevance: float
) -> TreeClassifier:
    """From (V, 4) phones and their sparse (L, V) counts.

    A language's distribution at a node is a MAP estimate, whose prior carries over how the language differed
    from the background at the parent.
    """
    size, totals, by_ngram = ngrams.max() + 1, counts.sum(axis=0), counts.T.tocsr()
    pending = [(np.arange(len(ngrams)), 0, np.ones((size, len(languages))))]
    nodes = []
    for index, (rows, level, inherited) in enumerate(pending):  # the list grows as nodes split
        following = ngrams[rows, -1]
        seen = (csr_array((np.ones(len(rows)), (following, rows)), (size, len(ngrams))) @ by_ngram).toarray()
        background = (seen.sum(axis=1, keepdims=True) + 0.1) / (seen.sum() + 0.1 * size)
        prior = background * inherited / (background * inherited).sum(axis=0)
        ratios = (seen + relevance * prior) / (seen.sum(axis=0) + relevance) / background
        tables = (
            np.bincount(ngrams[rows, at] * size + following, totals[rows], size * size).reshape(size, size)
            for at in range(HISTORY)
        )
        questions = [best_question(table.astype(float), least) for table in tables]
        position = int(np.argmax([gain for gain, _ in questions]))
        (gain, members), children = questions[position], (index, index)
        if gain > 0 and level < depth:
            children, answers = (len(pending), len(pending) + 1), members[ngrams[rows, position]]
            pending += [(rows[~answers], level + 1, ratios), (rows[answers], level + 1, ratios)]
        nodes.append((position, members, children, np.log(ratios).astype(np.float16)))
    return TreeClassifier(languages, *map(np.array, zip(*nodes, strict=True)))


def fit_tree(
    job: Job, *, depth: PositiveInt = 8, least: PositiveFloat = 500.0, relevance: PositiveFloat = 200.0
) -> TreeClassifier:
    """No leaf has fewer than `least` expected 4-grams."""
    languages, codes, counts = language_counts(job)
    if not len(longest := np.flatnonzero(orders_of(codes) == HISTORY + 1)):
        raise TooLittleDataError("the tree needs a tokeniser with order = 4", code="no_ngrams", order=HISTORY + 1)
    return grow_tree(languages, decode_ngrams(codes[longest], HISTORY + 1), counts[:, longest], depth, least, relevance)
