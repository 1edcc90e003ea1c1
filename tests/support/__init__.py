"""What tests, benchmarks and the chaos run have in common."""
