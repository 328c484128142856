"""Data sets, converters and consumers that their users wrote in DSI-Bench's form."""
