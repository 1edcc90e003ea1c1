-- In: update, as for put_metrics.
put_metrics(input.update)
