"""The report: a folder that can be put online as it is. It needs no network, and runs no script."""
