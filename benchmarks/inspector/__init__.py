"""The inspector's pages, timed on scopes of two sizes and photographed on the sample."""
