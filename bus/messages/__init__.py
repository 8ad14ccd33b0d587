"""Messages and jobs. Start reading at `states.py`."""
