"""Programs: their file format, and how they are written, generated and shrunk."""
