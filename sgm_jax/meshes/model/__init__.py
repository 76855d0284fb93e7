"""The networks that describe the points of a mesh."""
