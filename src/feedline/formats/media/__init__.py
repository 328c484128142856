"""The options `media` and `media_root` of `open`: columns of encoded bytes, or of their paths."""
