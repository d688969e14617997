"""The generators and the training of the shipped networks. Run them from the repository's root, with `python -m`."""
