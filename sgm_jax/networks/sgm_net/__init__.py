"""The default SGM-net."""
