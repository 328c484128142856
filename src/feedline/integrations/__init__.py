"""Feedline in other libraries' trainers."""
