"""Labels that mean one language, and how widely each language is spoken, from the Unicode CLDR."""

from collections import defaultdict
from collections.abc import Iterable

import langcodes

from voxllr.tasks.language.codes import standard_code

_FEWEST_SPEAKERS = 300_000


def speakers_of(label: str) -> int:
    """How many people speak the language that a label names; 0 if that is not known."""
    code = standard_code(label)
    return langcodes.get(code).speaking_population() if code else 0


def synonyms(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that mean one language. An abbreviation such as `pers` joins the name that it starts."""
    groups: dict[str, list[str]] = defaultdict(list)
    labels = sorted(set(labels))
    codes = {code for label in labels if (code := standard_code(label))}
    names = {langcodes.get(code).language_name().lower(): code for code in sorted(codes) if "-" not in code}
    for label in labels:
        started = [code for name, code in names.items() if len(label) > 3 and name.startswith(label)]
        groups[standard_code(label) or (started[0] if started else label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def population_priors(languages: Iterable[str]) -> dict[str, float]:
    """Shares that grow with the number of speakers, flattened so that no language is ruled out."""
    speakers = {language: speakers_of(language) for language in languages}
    known = [count for count in speakers.values() if count]
    usual = sorted(known)[len(known) // 2] if known else 1
    weights = {
        name: max(count if standard_code(name) else usual, _FEWEST_SPEAKERS) ** 0.6 for name, count in speakers.items()
    }
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
