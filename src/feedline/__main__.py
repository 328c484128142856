"""`python -m feedline`."""
