"""A persistent run queue for a few GPUs.

The Python interface is `gpuq.client`, `gpuq.views` and `gpuq.errors`. This file imports none of them,
because every command and every shim pays for what it imports.
"""

__version__ = "0.3.0"
