"""From a request to staged runs."""
