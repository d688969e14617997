"""Learning from a pile of unlabelled images, and choosing which of them to label."""
