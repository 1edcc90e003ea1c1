"""Moving a live process's GPU memory to the host and back, with the checkpoint calls of NVIDIA's driver."""
