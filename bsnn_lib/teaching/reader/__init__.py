"""The pretrained reader: a small network that finds a symbol in a picture. notebooks/tools/reader.ipynb trains it."""
