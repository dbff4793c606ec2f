"""Procedures: versioned instructions for a task, their runs, and the trust that the runs earn."""
