"""Data Hub's `cts` queries: parsed, never evaluated as code."""
