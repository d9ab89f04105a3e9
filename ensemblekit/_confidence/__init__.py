"""Calibration, conformal prediction and abstention for a blend's predictions."""
