"""The RQ worker of one GPU, and the shims that run its commands. Not a public interface."""
