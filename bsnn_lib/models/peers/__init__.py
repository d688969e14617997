"""The models that BSNNPlus is measured against. They cannot be saved."""
