"""Kill writers in the middle of their work, and check that nothing is lost or doubled."""
