"""How "auto" ranks WebGPU adapters."""

OF_GPUS = {"DiscreteGPU": 160, "IntegratedGPU": 150}
"""Above the processor, and below a backend that promises exact floats on the same GPU."""
BY_NAME_ONLY = -1
