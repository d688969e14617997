"""The study's pictures and plots."""
