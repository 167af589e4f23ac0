"""Readers of users' shot files."""
