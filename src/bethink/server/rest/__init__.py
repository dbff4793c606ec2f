"""The REST API, which offers the methods of `Memory` as HTTP routes."""
