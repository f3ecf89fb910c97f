"""Runs jobs: tasks go to a pool of workers, and their outcomes, in order, to one writer."""
