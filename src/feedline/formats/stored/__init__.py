"""What Feedline adds to the standard files that it writes: `feedline.json`, and the means to
store every kind of column in every format."""
