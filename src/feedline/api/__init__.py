"""Where formats, the loader and the frameworks meet. `feedline` exports the public names."""
