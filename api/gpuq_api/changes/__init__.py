"""Changes to selected runs. Sent again with its key, a request means the same runs, and changes none of them twice."""
