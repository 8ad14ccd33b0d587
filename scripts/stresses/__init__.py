"""The scenarios of `scripts/stress`."""
