"""What a command that runs a child's code may touch: a check, `setup`, or one of git's drivers."""
