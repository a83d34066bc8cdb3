"""Data sets for MMDetection, and the tools that make or fetch them."""
