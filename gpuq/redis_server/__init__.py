"""The private Redis server of a state directory."""
