"""The priorities by which "auto" ranks WebGPU adapters."""

OF_GPUS = {"DiscreteGPU": 160, "IntegratedGPU": 150}
"""The priority of each kind of GPU: above the processor, and below a backend with exact floats on the same GPU."""
BY_NAME_ONLY = -1
"""The priority of a software adapter, or of one whose kind is not known."""
