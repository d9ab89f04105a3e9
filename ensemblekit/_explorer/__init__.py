"""The JupyterLab widgets. No other package uses ipywidgets."""
