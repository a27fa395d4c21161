"""Similarity measures, and the registration methods that optimise them."""
