"""The tables, text, pictures and page of a study."""
