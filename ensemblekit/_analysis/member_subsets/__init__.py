"""Scoring subsets of the members, for `contributions` and `prune`."""
