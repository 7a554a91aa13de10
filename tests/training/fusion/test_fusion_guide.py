"""The examples of docs/fusion.md, run in order."""

import re
import shlex
from pathlib import Path

import numpy as np

from helpers import ROOT, run
from voxllr.maths.metrics import Detection


def test_guide_leads_from_score_files_to_better_llrs_and_det_plot(score_files):
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/fusion.md").read_text(), re.DOTALL):
        if language == "python":
            exec(text, {})
        else:
            for line in text.replace("\\\n", "").splitlines():
                run(*shlex.split(line.removeprefix("voxllr ")))
    targets = np.loadtxt("eval/key.txt", str, usecols=2) == "target"
    fused = Detection(np.loadtxt("llrs.txt", usecols=2), targets)
    for name in "cosine", "plda":
        assert fused.cllr < Detection(np.loadtxt(f"eval/{name}.txt", usecols=2), targets).min_cllr
    assert "DET" in Path("det.html").read_text()
    assert Path("languages.tsv").read_text().startswith("segmentid\tde\ten\tfr\nu0\t")
