"""Calibration, conformal prediction and abstention for a blend's predictions.

From the top down:

- `assessment` chooses the held-out rows that calibrate each row, and keeps what was fitted in the blend.
- A `Calibrator` gives each row the `ConfidenceModel` that suits the members present on it.
- A `ConfidenceModel` reads `RowFeatures`. It holds a `CorrectnessModel` (classification) or an `ErrorSizeModel`
  (regression), a `MondrianConformal` for sets and intervals, and `RiskCurve` objects for abstention.

The attributes of the fitted objects are written to saved files, so they hold only plain data and each other.
"""
