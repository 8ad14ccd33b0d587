"""Takes work that has been handed in through its gates and its check, and onto its branch."""
