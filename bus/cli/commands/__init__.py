"""One function for each command. It parses, calls the API and prints."""
