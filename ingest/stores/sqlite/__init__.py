"""The SQLite store: its tables, and how they are read and written."""
