"""Chips reached through Strawberry Fields, which nothing else imports."""
