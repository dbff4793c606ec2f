"""The REST API. `routes.py` has a function for each route, and `models.py` their arguments."""
