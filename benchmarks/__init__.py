"""Programs that measure gpuq. They run from a checkout, since they drive it as the tests do."""
