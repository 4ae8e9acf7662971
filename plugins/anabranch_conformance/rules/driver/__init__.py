"""Rules for a backend and its driver: memory, queues, capabilities, extensions, large sizes and leaks."""
