"""Projection-based rigid registration (Hahn, chapter 5 and appendix A)."""
