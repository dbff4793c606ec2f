"""The inspector: web pages that show what is believed and why.

`app.py` has the addresses and handles signing in and out. `views.py` has a function for each page
and form, and `rendering.py` fills in the templates. Their data comes from `memory.inspection`.
"""
