"""Edits the user's files so that each edit can be undone."""
