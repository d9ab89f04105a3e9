"""Prediction files: read several into a pool, and write a blend back in their shape."""
