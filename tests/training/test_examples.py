"""The fenced examples of the pages on case reports and research, run in order."""

import re
import shlex
from pathlib import Path

import pytest

from helpers import ROOT, SAMPLES, run


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("case-reports.md", {"case.html", "validation.csv", "validated.html", "from-python.html"}),
        ("research.md", {"samples.npz", "ivectors.ark", "fusion.json", "network.json", "compared.html"}),
    ],
)
def test_a_pages_examples_run(page, written, loaded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").symlink_to(SAMPLES)
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        if language == "csv":
            Path("validation.csv").write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.replace("\\\n", "").splitlines():
                run(*shlex.split(line.removeprefix("voxllr ")))
    assert {path.name for path in tmp_path.iterdir() if path.is_file()} == written
