"""Turns a file into jobs: one reader for each form, then their order, then the queue."""
