"""From a sweep as it was typed to the command of each run."""
