"""The `view_*` functions, which analyse pools of multimodal data."""
