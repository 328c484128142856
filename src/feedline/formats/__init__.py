"""Storage formats: how to open files as a Source, and how to write them."""
