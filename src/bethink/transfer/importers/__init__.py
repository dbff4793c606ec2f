"""Import the files of other programs as messages, and restore bethink's own exports.

An import passes through these modules, in this order:

1. `sources` finds the files behind a path, looking into folders and zips.
2. `files` decodes each one, and `formats` detects its format and parses it into `turns`.
3. `drafts` validates each turn, and gives it an id, a time and a session.
4. `duplicates` compares the drafts with the scope, and writes those that are new or edited.

`importer` runs these steps, and hands bethink's own exports to `restore` instead.
"""
