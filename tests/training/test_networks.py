"""Training the speech and phone networks on the samples. These need torch."""

import numpy as np
import pytest

from helpers import SAMPLES
from voxllr.runtime.sessions import ASSETS, open_session
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.corpora.clips import Clip

torch = pytest.importorskip("torch")

from voxllr_training.networks import commands, fitting, phones, speech  # noqa: E402

CLIPS = [Clip(path, path.stem[:-2], language="en") for path in sorted(SAMPLES.glob("*.ogg"))]


@pytest.mark.parametrize(("name", "module"), [("speech", speech), ("phones", phones)])
def test_a_network_learns_and_is_exported_as_it_was_trained(name, module, tmp_path, monkeypatch, rng):
    losses, exported, export = [], [], module.export
    monkeypatch.setattr(module, "fit", lambda *args, **options: losses.extend(fitting.fit(*args, **options)) or losses)
    monkeypatch.setattr(module, "export", lambda *args: exported.append(args[:2]) or export(*args))
    torch.set_num_threads(1)
    if name == "speech":
        commands.train_speech(CLIPS, Sounds(), tmp_path / "n.onnx", 30, None)
    else:
        commands.train_phones(CLIPS, tmp_path / "n.onnx", 30)
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])

    [(network, example)] = exported
    features = rng.normal(size=example.shape).astype(np.float32)
    [output], [shipped_output] = (
        open_session(path, RuntimeSettings()).run(None, {"features": features})
        for path in (tmp_path / "n.onnx", ASSETS / f"{name}.onnx")
    )
    assert output.shape == shipped_output.shape
    with torch.no_grad():
        np.testing.assert_allclose(output, network(torch.from_numpy(features)), atol=1e-3)
