"""The commands that start, stop and reach gpuq itself."""
