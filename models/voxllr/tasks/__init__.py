"""The questions that voxllr answers, each with its models, calibration and results."""
