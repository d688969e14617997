"""The protocol, the experiments and what the notebooks draw from them."""
