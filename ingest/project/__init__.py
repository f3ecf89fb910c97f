"""A project's flows, steps and modules."""
