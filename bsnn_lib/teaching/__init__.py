"""Users' own symbols: reading their files, and what `bsnn fit`, `predict` and `explain` do and show."""
