"""Tables, plots and streams."""
