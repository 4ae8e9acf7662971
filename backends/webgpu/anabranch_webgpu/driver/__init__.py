"""Runs shaders on an open device. Start at `driver`.

Queues post their work to the one `worker` thread, on which `recorder` gathers it into command buffers. `programs` are
loaded shaders, whose dispatches come from `launch_shapes`. `copies` and `packed_slots` make up for what WebGPU lacks:
copies of any bytes, and enough bindings.
"""
