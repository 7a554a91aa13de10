"""The languages that a caller lets compete, and their priors."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from voxllr.arrays import Floats, log_softmax, log_sum_exp
from voxllr.errors import InputError
from voxllr.maths.metrics import detection_llrs
from voxllr.tasks.language.codes import relabel
from voxllr.tasks.language.results import OTHER, LanguageScore

OTHER_PRIOR = 0.05
_ALL_LANGUAGES = "all"  # as the whole of `languages`, the same as no list
_UNKNOWN_SHARE = 0.1  # of the prior on all languages: those that a bundle does not name


def _split(text: str) -> list[str]:
    return list(filter(str.strip, text.replace(";", ",").split(",")))


def _words(name: str, known: Collection[str]) -> list[str]:
    """Spaces separate languages too, unless they are part of a name."""
    return [name] if relabel(name, known, True) in known else name.split()


def _by_own_name(priors: Mapping[str, float], known: Collection[str]) -> dict[str, float]:
    """The priors of two locales of one language add up."""
    found: dict[str, float] = defaultdict(float)
    for name, prior in priors.items():
        found[relabel(name, known, True)] += prior if prior > 0 else math.nan
    return dict(found)


def _parse_priors(text: str) -> dict[str, float]:
    priors: dict[str, float] = {}
    for entry in _split(text):
        name, _, number = entry.replace("=", ":").partition(":")
        if (name := name.strip().lower()) in priors:
            raise InputError(f"priors names {name!r} twice", code="duplicate_prior", language=name)
        try:
            priors[name] = float(number)
        except ValueError:
            raise InputError(
                f"priors must look like de:0.7,nl:0.3; {entry.strip()!r} does not",
                code="invalid_priors",
                value=entry.strip(),
            ) from None
    return priors


@dataclass(frozen=True, eq=False)
class Candidates:
    """The hypotheses that compete, and how each one's likelihood mixes a bundle's L + 1 classes."""

    names: tuple[str, ...]
    priors: Floats  # (K,)
    places: list[int]  # of the named languages
    other: Floats | None  # (L + 1,) weights

    @classmethod
    def choose(
        cls,
        known: Mapping[str, float],
        languages: str | Iterable[str] | None = None,
        priors: str | Mapping[str, float] | None = None,
        open_set: bool = True,
    ) -> Candidates:
        """`known` is the bundle's own prior, which holds when the caller gives no list."""
        listed = [
            name.strip().lower() for name in (_split(languages) if isinstance(languages, str) else languages or ())
        ]
        if listed == [_ALL_LANGUAGES] and _ALL_LANGUAGES not in known:
            listed = []
        given = _parse_priors(priors) if isinstance(priors, str) else {k.lower(): v for k, v in (priors or {}).items()}
        listed = [relabel(part, known, True) for name in listed for part in _words(name, known)]
        given = _by_own_name(given, known)
        if unknown := [name for name in (*listed, *given) if name not in known and name != OTHER]:
            raise InputError(
                f"this bundle does not know the language {unknown[0]!r}; it knows {', '.join(known)}",
                code="unknown_language",
                language=unknown[0],
                languages=list(known),
            )
        if not all(0 < value < math.inf for value in given.values()):
            raise InputError(
                "every prior must be positive and finite; leave a language out to exclude it",
                code="prior_out_of_range",
                languages=[name for name, value in given.items() if not 0 < value < math.inf],
            )
        if OTHER in (*listed, *given) and not open_set:
            raise InputError("`other` was named, but open_set is false", code="other_in_closed_set")
        other_prior = given.pop(OTHER, OTHER_PRIOR if open_set else 0.0)
        names = [name for name in dict.fromkeys(listed) if name != OTHER] or list(given)
        if stray := [name for name in given if name not in names]:
            raise InputError(
                f"priors names {stray[0]!r}, which is not in languages",
                code="language_not_candidate",
                language=stray[0],
            )
        unweighted = [name for name in names if name not in given]
        spare = 1 - sum(given.values())
        if other_prior >= 1 or (given and unweighted and spare <= 0):
            raise InputError(
                f"the priors leave nothing for {unweighted[0] if unweighted else 'the named languages'}",
                code="priors_exhausted",
                languages=unweighted,
            )
        weights = {name: given.get(name, spare / max(1, len(unweighted))) for name in names} or known
        if len(weights) + open_set < 2:
            raise InputError("a closed set needs at least two languages", code="too_few_languages")
        shares = np.exp(log_softmax(np.log(list(weights.values())))).clip(1e-300) * (1 - other_prior)
        places = [list(known).index(name) for name in weights]
        if not open_set:
            return cls(tuple(weights), shares, places, None)
        rest = np.array([*(0 if name in weights else value for name, value in known.items()), _UNKNOWN_SHARE])
        return cls((*weights, OTHER), np.append(shares, other_prior), places, rest / rest.sum())

    def log_likelihoods(self, classes: Floats) -> Floats:
        """(K,) from the (L + 1,) log-likelihoods of a bundle's classes."""
        named = classes[self.places]
        if self.other is None:
            return named
        used = self.other > 0
        return np.append(named, log_sum_exp(classes[used] + np.log(self.other[used])))

    def rank(self, classes: Floats) -> tuple[LanguageScore, ...]:
        likelihoods = self.log_likelihoods(classes)
        posteriors = np.exp(log_softmax(likelihoods + np.log(self.priors)))
        columns = likelihoods.tolist(), detection_llrs(likelihoods, self.priors).tolist(), posteriors.tolist()
        return tuple(sorted(map(LanguageScore, self.names, *columns, strict=True), key=lambda score: -score.posterior))
