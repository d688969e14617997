"""Running the notebooks, and keeping and checking what they produce."""
