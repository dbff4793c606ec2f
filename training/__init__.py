"""Train the reader, the model that finds facts and events in messages. See README.md."""
