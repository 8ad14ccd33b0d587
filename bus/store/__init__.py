"""The database and the files beside it. Nothing here knows what a message is."""
