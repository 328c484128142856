"""Showing results. Nothing here measures."""
