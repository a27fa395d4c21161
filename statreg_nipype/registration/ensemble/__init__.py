"""Ensemble registration (Orchard and Jonchery 2009): many images aligned at once, by clusters of joint intensities."""
