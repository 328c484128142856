"""Adapters that run data sets, converters and consumers which were written for DSI-Bench."""
