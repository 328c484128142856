"""Measuring one round in a fresh process, and checking what a consumer delivers."""
