"""Classifiers built from the blocks, and their peers."""
