"""Users' files and arrays, checked and turned into the row table."""
