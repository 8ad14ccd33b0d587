"""Starts a child, and sees it through its job."""
