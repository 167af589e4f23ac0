"""Quandela's cloud and Perceval's simulator. No other package imports Perceval."""
