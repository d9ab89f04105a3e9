"""Pools, and the ways to make one."""
