"""The `view_*` questions about multimodal pools."""
