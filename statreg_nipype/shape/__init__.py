"""Shape models from registered correspondences, and segmentation with them (Hahn, chapter 9)."""
