"""The pretrained reader: a small network that finds a symbol in a picture. tools/train_reader.py trains it."""
