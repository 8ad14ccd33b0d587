"""What the board shows and does. docs/board.md has the table of what each move means.

A card is a job, or a task in a host's own list. A job that nobody should work on yet is *parked*:
the person holds it, so it stays open for its sender and is offered to nobody.
"""
