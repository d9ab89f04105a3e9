"""Scheduling and caching the fits of all members."""
