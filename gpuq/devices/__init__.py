"""What is particular to NVIDIA: finding and reading GPUs, CUDA's variables, device nodes and MPS."""
