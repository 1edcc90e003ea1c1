"""The HTTP service. Its routes are a public interface; its modules are not."""
