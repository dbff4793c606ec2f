"""How to do things: procedures, their runs, and the trust that those earn."""
