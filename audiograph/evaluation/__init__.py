"""Metrics, calibration and paired statistics, shared by `train`, `ablate` and `evaluate`."""
