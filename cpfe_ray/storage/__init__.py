"""Files on a disk or in a bucket: their locations, the layout of runs, and the score cache."""
