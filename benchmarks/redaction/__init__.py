"""How often redaction keeps a secret, and how often it removes something else."""
