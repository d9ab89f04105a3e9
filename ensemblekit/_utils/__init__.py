"""Helpers that know nothing of ensembles: arrays, messages, progress and atomic writes."""
