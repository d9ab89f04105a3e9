"""The kit's tables and plots as HTML, for the report and the explorer."""
