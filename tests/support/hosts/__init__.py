"""One driver for each real host, and the lab that runs them side by side."""
