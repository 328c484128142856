"""Where a conversion goes: a folder or a prefix, which appears whole or not at all."""
