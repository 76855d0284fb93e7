"""Made-up graphs, series and meshes, and altered copies of real ones."""
