"""Rules for what kernels compute: launches, numbers, control flow, groups, faults, and whole kernels."""
