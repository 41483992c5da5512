"""Tables and documents of plain strings, in text, HTML, LaTeX, CSV and Word."""
