"""A module or package for each public question. Each answers with a table."""
