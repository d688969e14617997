"""The validation cases of BSNNPlus, and the command that runs them: python -m tools.validation --help."""
