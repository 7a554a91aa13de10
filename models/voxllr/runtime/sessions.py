"""onnxruntime sessions, and the folder of the networks that voxllr ships."""

from pathlib import Path
from typing import Any

from voxllr.errors import SettingsError
from voxllr.runtime.memory import keep_freed_blocks
from voxllr.runtime.settings import RuntimeSettings

ASSETS = Path(__file__).parents[1] / "assets"


def open_session(graph: bytes | Path, settings: RuntimeSettings) -> Any:
    """Load an ONNX graph that runs on its caller's thread.

    Parallelism comes from scoring windows and requests side by side, so a score never depends on the
    thread count. The arena is off because it grows with every new input length and never shrinks.
    """
    import onnxruntime

    keep_freed_blocks()
    if (provider := settings.provider) not in (available := onnxruntime.get_available_providers()):
        raise SettingsError(
            f"VOXLLR_PROVIDER is {provider}, but this onnxruntime offers {', '.join(available)}",
            code="provider_unavailable",
            value=provider,
            providers=available,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=[provider])
