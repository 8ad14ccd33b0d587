"""The places where a child can run."""
