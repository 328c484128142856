"""Images with boxes. Each format parses its annotations into entries, and one source serves all."""
