"""Search for the weights, `diversity` and blend that serve held-out feedback best."""
