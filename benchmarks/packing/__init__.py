"""Benchmarks of `--per-gpu auto`: in a `simulation`, under real `contention` for cores, and on a real `gpu`."""
