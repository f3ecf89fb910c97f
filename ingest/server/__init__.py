"""Data Hub's REST endpoints. Needs the `serve` extra."""
