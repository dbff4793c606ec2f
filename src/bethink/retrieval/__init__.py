"""What the model sees now: the index, ranking, and packing into a budget."""
