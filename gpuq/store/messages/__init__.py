"""What passes through the store on its way to somebody else: broadcasts, logs and notices."""
