"""Following an attempt's metrics on its host, and stopping it early."""
