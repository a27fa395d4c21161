"""Judging results against known truth."""
