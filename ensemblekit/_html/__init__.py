"""Tables and plots as HTML, for the report and the explorer."""
