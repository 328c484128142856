"""The rows' data, made once with each format's own library and kept in the cache folder."""
