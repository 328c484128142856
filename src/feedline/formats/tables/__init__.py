"""What the formats share that are read through Arrow."""
