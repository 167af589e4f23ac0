"""Exact features and shots of injected states."""
