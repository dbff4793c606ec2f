"""The rules for recording a coding agent's prompts, replies and tool use.

The hooks and the transcript importers share these rules, so that both store the same entries under
the same ids. A hook starts a new process for every prompt, so keep this package quick to import.
"""
