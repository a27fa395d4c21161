"""The RIRE evaluation (Hahn, chapter 7)."""
