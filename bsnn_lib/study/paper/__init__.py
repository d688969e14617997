"""The paper's numbers, tables and claims, and other readings of it."""
