"""Fukushima's Neocognitron."""
