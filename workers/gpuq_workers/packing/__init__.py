"""A worker's part in packing.

`pacing` is what the monitor calls. The `packer` measures and stores, and `pauses` holds back runs that make a GPU lose.
"""
