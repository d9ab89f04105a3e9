"""`pairwise`: how similar each pair of members is."""
