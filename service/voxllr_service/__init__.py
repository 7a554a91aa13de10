"""The HTTP service."""

import voxllr  # noqa: F401  (it switches telemetry off before any module here can import onnxruntime)
