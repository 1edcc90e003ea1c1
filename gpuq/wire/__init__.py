"""What crosses HTTP: requests and webhooks. Replies are in `gpuq.views`, which is public."""
