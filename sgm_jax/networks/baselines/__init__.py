"""The methods that the SGM-net paper compares with."""
