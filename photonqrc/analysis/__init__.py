"""Readouts, capacity measures and shot planning, all offline."""
