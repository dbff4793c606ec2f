"""What the formats of coding agents have in common, and the larger parts of each."""
