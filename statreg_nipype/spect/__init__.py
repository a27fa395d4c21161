"""SPECT subtraction for epilepsy (Hahn 2009, chapter 8), and the statistics and anatomy that make it readable."""
