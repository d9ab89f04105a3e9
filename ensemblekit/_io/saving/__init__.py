"""`save` and `load`. The format is described in docs/saving.md."""
