"""gpuq's own processes on a host: the service, the workers, and what keeps them."""
