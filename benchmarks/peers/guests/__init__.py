"""What runs in the peers' own environments, where bethink is not installed."""
