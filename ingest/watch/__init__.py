"""Watch mode: notice saves, run again, and say what changed."""
