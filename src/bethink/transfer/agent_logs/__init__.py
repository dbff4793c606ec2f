"""What is kept of a coding agent's work, alike by its hooks and from its transcripts."""
