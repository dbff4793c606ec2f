"""What the inspector reads: a page at a time, each with a bounded amount of work."""
