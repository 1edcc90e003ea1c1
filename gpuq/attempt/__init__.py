"""One attempt on its own host. `lifecycle.py` leads from its claim to its verdict."""
