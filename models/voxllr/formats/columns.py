"""The roles of a list's columns, and the headers that name them."""

from collections.abc import Callable, Sequence

from voxllr.formats.cells import label_of, number, party_of, side_of
from voxllr.formats.tables import column_key

Layout = tuple[str, ...]  # the role of each column; "" for one that is ignored
Known = Callable[[str], bool]  # whether a cell is the id of a recording or a model

MORE = "tests"  # the role of a last column that runs on, in further cells or after commas
IDS = "enroll", "test"
CHECKS: dict[str, Callable[[str], bool]] = {
    "label": lambda cell: label_of(cell) is not None,
    "side": lambda cell: side_of(cell) is not None,
    "party": lambda cell: party_of(cell) is not None,
    "gender": lambda cell: cell.lower() in ("m", "f"),
    "score": lambda cell: number(cell) is not None,
}

_HEADERS = {
    "enroll": "enroll enrol enrollment enrolment enrollid enrolid enrollfile model modelid speaker "
    "utt1 file1 path1 audio1",
    "test": "test testid testfile segment segmentid utt2 file2 path2 audio2 file path audio recording",
    "label": "label target targettype key class",
    "side": "side channel",
    "party": "party",
    "segments": "segments testsegments",
    "enroll_segments": "enrollsegments enrolsegments",
    "gender": "gender sex",
    "score": "score llr",
}
_ROLES = {name: role for role, names in _HEADERS.items() for name in names.split()}
# These name the label only where no other header does.
_OTHER_LABELS = {
    "istarget", "same", "issame", "samespeaker", "issamespeaker", "match", "ismatch", "labels", "truelabel", "truth",
    "groundtruth", "ytrue", "tgt",
}  # fmt: skip


def role_of(cell: str) -> str:
    key = column_key(cell)
    return "label" if key in _OTHER_LABELS else _ROLES.get(key, "")


def header(cells: Sequence[str], below: Sequence[Sequence[str]] = ()) -> Layout | None:
    """A column whose cells in the rows `below` all say target or nontarget is the label, whatever its header."""
    roles = [_ROLES.get(column_key(cell), "") for cell in cells]
    if not roles.count("enroll") == roles.count("test") == 1:
        return None
    if "label" not in roles:
        unused = [place for place, role in enumerate(roles) if not role]
        named = [place for place in unused if role_of(cells[place])]
        if labelled := named or [place for place in unused if _says_target(below, place)]:
            roles[labelled[0]] = "label"
    return tuple(roles)


def _says_target(rows: Sequence[Sequence[str]], place: int) -> bool:
    column = [cells[place] for cells in rows if place < len(cells) and cells[place] and not header(cells)]
    return all(map(CHECKS["label"], column)) and any("target" in cell.lower() for cell in column)


def repeats_header(layout: Layout, cells: Sequence[str], known: Known) -> bool:
    """Lists that were joined have their header again. Files may be called enroll.wav and test.wav, though."""
    if len(cells) != len(layout) or not (roles := header(cells)):
        return False
    same = all(found == role or (role == "label" and not found) for found, role in zip(roles, layout, strict=True))
    ids = [known(cell) for role, cell in zip(layout, cells, strict=True) if role in IDS]
    checks = [CHECKS[role](cell) for role, cell in zip(layout, cells, strict=True) if role in CHECKS]
    return same and not (all(ids) and all(checks))


def shortest(layout: Layout) -> int:
    """Rows may leave out a trailing label, side, party or segments, and columns that are ignored."""
    return max(place for place, role in enumerate(layout) if role not in ("", "label", "side", "party", "segments")) + 1


def with_roles(layout: Layout, cells: Sequence[str], known: Known) -> list[tuple[str, str]]:
    if layout[-1] != MORE:
        return list(zip(layout, cells, strict=False))
    rest = (
        part
        for cell in cells[len(layout) - 1 :]
        for part in (cell.split(",") if "," in cell and not known(cell) else [cell])
    )
    return [*zip(layout[:-1], cells, strict=False), *(("test", part) for part in rest if part)]
