"""The contract of plugins, as checks that anyone can run."""
