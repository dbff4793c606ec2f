"""The inspector: server-rendered pages that show what a scope believes, and why."""
