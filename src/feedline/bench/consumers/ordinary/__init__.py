"""Rivals that are written as their users would, and whose code is printed as it ran."""
