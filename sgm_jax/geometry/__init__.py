"""Transforms, Procrustes, closest points, warps, polylines and connected components."""
