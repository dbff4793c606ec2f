"""`forget` and `erase`: choose what goes, destroy it, and say what is left."""
