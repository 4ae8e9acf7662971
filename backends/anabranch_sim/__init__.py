"""The sim backend: finds races and ordering faults with no GPU."""
