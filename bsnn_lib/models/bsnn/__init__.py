"""The paper's model and nothing else: `model.py` joins the six blocks, which have a file each."""
