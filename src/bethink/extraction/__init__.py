"""Messages in, grounded events and claims out."""
