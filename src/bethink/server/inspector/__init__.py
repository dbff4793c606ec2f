"""The inspector: pages, rendered on the server, that show what is believed and why."""
