"""The REST door: the verbs of `Memory`, as routes."""
