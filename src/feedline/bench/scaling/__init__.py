"""`feedline bench --ray`: how the throughput grows with readers on several machines."""
