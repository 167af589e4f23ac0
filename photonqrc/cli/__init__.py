"""Thin commands, each a call of the Python API."""
