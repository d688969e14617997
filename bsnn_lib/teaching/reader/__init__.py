"""The pretrained reader: a small network that finds a symbol in a picture, and the pictures that it learns from."""
