"""Real parts for the tests: a throwaway home, host processes, tmux, and a scripted model."""
