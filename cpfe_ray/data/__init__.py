"""Users' files and arrays, checked and turned into labels and scores or texts."""
