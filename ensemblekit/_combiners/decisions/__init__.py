"""The step after combining: from a blend's supports or numbers to its labels or grades."""
