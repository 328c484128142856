"""Which samples come when: pure functions of block sizes, seed, epoch and rank."""
