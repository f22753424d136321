"""Statistics on arrays. `sample.py` is the way in, and `design.py` gives estimates their errors."""
