"""Pads to draw on in a notebook: one shows BSNN's six blocks, and one teaches BSNNPlus."""
