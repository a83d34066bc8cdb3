"""Hooks of `RegionletsRunner`."""
