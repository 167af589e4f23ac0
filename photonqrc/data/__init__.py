"""Built-in tasks, and users' tables and shot files."""
