"""True answers by brute force, a cache of them, and results held against them."""
