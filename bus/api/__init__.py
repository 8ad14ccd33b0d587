"""The Python API, which every front end calls. docs/python.md shows it in use."""
