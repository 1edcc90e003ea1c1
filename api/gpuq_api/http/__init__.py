"""What comes before any route: sockets, credentials and the caller."""
