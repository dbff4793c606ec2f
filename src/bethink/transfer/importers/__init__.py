"""Files from other programs into messages: one module for each format."""
