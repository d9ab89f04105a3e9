"""`pairwise`: how alike each two members are."""
