"""From a source of frames to checked blocks of rows."""
