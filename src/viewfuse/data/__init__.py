"""One dataset type, and a reader for each source. `sources.read` picks the reader."""
