"""Arms times seeds, into a table. `compare` and `reproduce` are both this."""
