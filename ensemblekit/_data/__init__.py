"""Features, targets, splits and predictions, and their validation."""
