"""`bsnn bench`."""
