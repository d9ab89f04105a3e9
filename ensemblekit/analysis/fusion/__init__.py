"""Questions about the views of a pool."""
