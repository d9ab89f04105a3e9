"""`Blend`, and how a combiner is scored on rows that it was not fitted on."""
