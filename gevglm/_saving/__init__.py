"""The saved record, and a reader for each older format."""
