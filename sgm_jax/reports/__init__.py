"""The tables, text, pictures and pages of each kind of result."""
