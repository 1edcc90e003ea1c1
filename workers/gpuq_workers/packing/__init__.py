"""A worker's part in `--per-gpu auto`: the `packer` measures and stores, and `pauses` holds back runs that make it lose."""
