"""Photon counts, and the features estimated from them."""
