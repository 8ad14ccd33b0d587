"""One module for each `watch.type`."""
