"""The built-in extractor: a shallow parser of everyday English, and rules over its clauses.

prose → tokens → tagging → phrases → clauses → stance give each clause its structure, and discourse
says whom its phrases mean. The rules then read clauses, never strings. What they know of particular
words is in grammar.toml, frames.txt and nlp/text/words.
"""

from bethink.extraction.english.reading import Reader

__all__ = ["Reader"]
