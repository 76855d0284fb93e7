"""From features to a map between two surfaces."""
