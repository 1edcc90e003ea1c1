"""What runs take on disk: measuring it for `gpuq du`, and deleting their directories for `gpuq rm`."""
