"""What a language's name or tag means, from the Unicode CLDR."""

from collections.abc import Collection
from functools import cache

_PREFERRED = {"fil": "tl", "nb": "no", "cmn": "zh"}


@cache
def standard_code(label: str) -> str | None:
    """`fa` for `fa`, `fas`, `per`, `Farsi` and `Persian`; None for a label that names no language."""
    import langcodes  # slow to import, and most callers give the bundle's own codes

    label = label.lower().replace("_", "-")
    if langcodes.tag_is_valid(label):
        code = langcodes.standardize_tag(label, macro=True).lower()
    else:
        try:
            found = langcodes.find(label, "en")
        except LookupError:
            found = None
        if label == "farsi":
            return "fa"
        # The search also accepts a text that merely starts with a language's name.
        if not found or label not in (found.language_name().lower(), found.autonym().lower()):
            return None
        code = found.to_tag().lower()
    return _PREFERRED.get(code, code)


def relabel(label: str, known: Collection[str], locales: bool = False) -> str:
    """The bundle's own name for a language, if it has one. With `locales`, `de-AT` may be its `de`."""
    if label in ("", "other") or label in known or (code := standard_code(label)) is None:
        return label
    names = {standard_code(name): name for name in known}
    return names.get(code) or (names.get(standard_code(code.partition("-")[0])) if locales else None) or label
