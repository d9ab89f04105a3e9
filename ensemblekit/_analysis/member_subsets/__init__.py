"""Scoring subsets of the members, for `contributions`, `prune` and the `view_*` functions."""
