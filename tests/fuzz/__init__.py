"""bus's own parsers: any input gives a result or a `BusError`, never a crash."""
