"""Score the reader on messages that it was neither trained nor tuned on."""
