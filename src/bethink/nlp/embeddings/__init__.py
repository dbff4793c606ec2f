"""Turn text into vectors, count its tokens, and download the models that do both."""
