"""The only code that uses ipywidgets."""
