"""From a mask or a stack to its centre lines."""
