"""Where plugins come from, how they reach other processes, and how they are checked."""
