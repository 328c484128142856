"""What the formats share that store each column as an array with samples on axis 0."""
