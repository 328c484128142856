"""Sources over sources: whatever changes which samples or columns exist."""
