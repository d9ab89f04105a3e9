"""Plugin registries, discovery, signatures, and sending plugins to workers."""
