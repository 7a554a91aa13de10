"""Estimators, recipes, adaptation and evaluation: everything that makes or measures a bundle."""

import voxllr  # noqa: F401  (it switches telemetry off before any module here can import onnxruntime)
