"""A question in, a cited answer out: the ladder that shows a model as little as will do."""
