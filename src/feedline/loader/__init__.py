"""Running a plan: look-ahead, errors, state and statistics. It knows no format."""
