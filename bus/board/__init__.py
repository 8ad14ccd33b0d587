"""`bus board`: a page on loopback, over the Python API. docs/board.md is its manual."""
