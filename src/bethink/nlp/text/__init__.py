"""MERGED new package: write this docstring."""
