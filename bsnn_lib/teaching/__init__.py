"""What `bsnn fit`, `predict` and `explain` show of a model that learnt its user's own symbols."""
