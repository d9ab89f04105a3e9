"""Questions to a pool or a blend, each answered with a table."""
