"""Wakes idle agents. Nothing here takes mail or writes to the database."""
