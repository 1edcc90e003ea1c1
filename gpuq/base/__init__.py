"""What every part needs: settings, units, times, text, files and JSON."""
