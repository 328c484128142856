"""Other systems' names and rules, on Feedline's formats and engine."""
