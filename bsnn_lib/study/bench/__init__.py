"""`bsnn bench`: how fast the models are, beside their peers and at scale."""
