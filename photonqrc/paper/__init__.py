"""The figures of Wright and McMahon, arXiv:1908.01364, made with the public API."""
