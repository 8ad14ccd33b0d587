"""Light substitutes for slow imports, for the modules that hooks and mail commands load."""
