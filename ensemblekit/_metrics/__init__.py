"""Metrics, scikit-learn's scorers, and the standard errors of scores."""
