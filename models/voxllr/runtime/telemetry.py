"""Keeps the libraries that voxllr uses from reporting to their makers.

As it loads, onnxruntime starts to upload events and leaves a device id in the home folder. Hugging Face's client
describes its surroundings in each download. Both read a variable once, when they are imported.
"""

import os
import sys
import warnings


def switch_off() -> None:
    """For this process and those that it starts, whatever the variables held before."""
    too_late = os.environ.get("ORT_DISABLE_TELEMETRY") != "1"
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    if hub_settings := sys.modules.get("huggingface_hub.constants"):
        vars(hub_settings)["HF_HUB_DISABLE_TELEMETRY"] = True
    if too_late and (onnxruntime := sys.modules.get("onnxruntime")):
        onnxruntime.disable_telemetry_events()
        warnings.warn(
            "onnxruntime was imported before voxllr with its telemetry on. Further events are now off, but it may "
            "already have reported its start and left a device id in the home folder. Import voxllr first, or set "
            "ORT_DISABLE_TELEMETRY=1 before the program starts",
            RuntimeWarning,
            stacklevel=2,
        )
