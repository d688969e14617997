"""Pages: finding their symbols, choosing the cut, reading order, sheets of examples, and exports."""
