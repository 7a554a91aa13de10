"""Public data sets that `--data` can name."""

import tarfile
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from voxllr.errors import InputError
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip

# Archives of LibriSpeech (Panayotov et al., CC BY 4.0), with their SHA-256.
DATASETS = {
    "librispeech-dev": {
        "dev-clean.tar.gz": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
        "dev-other.tar.gz": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    }
}
_CLIPS_A_CHAPTER = 4  # more of one session add time, but little evidence


class DownloadSettings(RuntimeSettings):
    librispeech_url: str = "https://www.openslr.org/resources/12"


def fetch(name: str) -> list[Clip]:
    """Download once into the cache. A chapter is a session."""
    settings = DownloadSettings()
    folder, clips = settings.cache / "data", []
    for archive, checksum in DATASETS[name].items():
        url = f"{settings.librispeech_url.rstrip('/')}/{archive}"
        try:
            pooch.retrieve(url, f"sha256:{checksum}", archive, folder, progressbar=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot fetch {url}: {error}. Put the file in {folder}, or name a mirror in VOXLLR_LIBRISPEECH_URL",
                code="download_failed",
                source=url,
                reason=str(error),
            ) from error
        if not (unpacked := folder / archive.removesuffix(".tar.gz")).exists():
            note(f"Unpacking {archive}")
            with TemporaryDirectory(dir=folder) as scratch, tarfile.open(folder / archive) as tar:
                tar.extractall(Path(scratch, "all"))
                Path(scratch, "all").rename(unpacked)
        clips += _clips(unpacked / "LibriSpeech")
    return clips


def _clips(root: Path) -> list[Clip]:
    rows = (line.split("|") for line in (root / "SPEAKERS.TXT").read_text(encoding="utf-8").splitlines())
    genders = {row[0].strip(): row[1].strip().lower() for row in rows if len(row) > 1}
    chapters = defaultdict(list)
    for path in sorted(root.glob("*/*/*/*.flac")):
        chapters[path.parent.parent.name, path.parent.name].append(path)
    return [
        Clip(path, f"ls-{speaker}", chapter, "en", genders.get(speaker, ""), "librispeech", "dev")
        for (speaker, chapter), paths in chapters.items()
        for path in paths[:: -(-len(paths) // _CLIPS_A_CHAPTER)]
    ]
