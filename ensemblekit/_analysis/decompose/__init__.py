"""`decompose`: bias, variance and diversity, from fits on many training sets."""
