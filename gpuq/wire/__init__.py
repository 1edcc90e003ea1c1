"""What crosses HTTP: requests. Replies are in `gpuq.views`, which is public."""
