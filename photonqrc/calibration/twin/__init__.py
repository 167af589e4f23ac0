"""Probes, and the fit of a chip's twin to their shots."""
