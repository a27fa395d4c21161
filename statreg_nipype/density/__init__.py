"""The self-tuning density estimate of Hahn (2009), chapter 4."""
