"""Starts agents to do jobs."""
