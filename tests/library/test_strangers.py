"""Which recordings of an enrolment are named as another person's."""

from itertools import combinations

import numpy as np
import pytest

from voxllr.tasks.speaker.strangers import STRANGER_LLR, outsiders


def among(*people):
    """LLRs between recordings of these people; None is a silent one."""
    llrs = np.array([[5.0 if a == b else STRANGER_LLR - 1 for b in people] for a in people])
    silent = np.array([person is None for person in people])
    llrs[silent] = llrs[:, silent] = np.nan
    np.fill_diagonal(llrs, np.nan)
    return llrs


@pytest.mark.parametrize(
    ("people", "anchored", "expected"),
    [
        ("aaa", False, []),
        ("ab", False, [1]),
        ("baa", False, [0]),
        ("baa", True, [1, 2]),
        ("aabb", False, [2, 3]),
        (["b", None, None, "a", "a"], False, [0]),
        ([None, "b", "a", "a"], True, [1]),
        ([None, "a"], True, []),
    ],
)
def test_outsiders_are_those_apart_from_the_main_group(people, anchored, expected):
    assert outsiders(among(*people), anchored)[0] == expected


def test_a_refusal_takes_evidence_against():
    assert outsiders(np.array([[np.nan, 0], [0, np.nan]]))[0] == []


def test_groups_are_joined_as_a_plain_loop_joins_them(rng):
    for _ in range(100):
        llrs = rng.normal(STRANGER_LLR + 1, 3, (6, 6))
        llrs = (llrs + llrs.T) / 2 + np.diag(np.full(6, np.nan))
        groups = [(row,) for row in range(6)]
        while len(groups) > 1:
            mean, first, second = max((llrs[np.ix_(a, b)].mean(), a, b) for a, b in combinations(groups, 2))
            if mean < STRANGER_LLR:
                break
            groups = [*(group for group in groups if group not in (first, second)), first + second]
        assert outsiders(llrs, anchored=True)[0] == sorted(row for group in groups if 0 not in group for row in group)
