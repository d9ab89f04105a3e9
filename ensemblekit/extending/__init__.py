"""Where plugins come from, and how they reach other processes."""
