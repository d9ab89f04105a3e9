"""The kit and its peers side by side in one process, from raw arrays through the public API. Run by `make bench`.

Two races of the command line start a process for each side instead.

Times are the best of up to five runs; a side that takes over ten seconds runs once. Memory is the most that this
process grew in the first run, without any workers. The exit status is 1 if two answers disagree.
"""
