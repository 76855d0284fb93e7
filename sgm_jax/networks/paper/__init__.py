"""SGM-net as published."""
