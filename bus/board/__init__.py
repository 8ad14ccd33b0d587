"""`bus board`: a page on loopback, over the Python API. docs/board.md is its manual.

server   the socket and the process      guard   who may ask
routes   requests in, API calls out      views   what the page is sent
workers  the threads that hold a `Bus`   static  the page itself
"""
