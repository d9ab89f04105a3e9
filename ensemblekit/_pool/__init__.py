"""`Pool`, and the ways to make one."""
