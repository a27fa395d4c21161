"""Speed and accuracy, on the project's own simulated scans and on the real data that STATREG_DATA names.

    python benchmarks/run.py [NAME ...]

With no name it runs the headline comparison, "rigid". Run it on an idle machine.
"""

import logging
import sys
import tempfile
from pathlib import Path

from cohorts import calibration, scale, spect, together
from ensembles import ensemble, series
from features import features
from pairwise import interfaces, large, projection, resampling, rigid, warp
from shapes import hippocampi, kidneys

BENCHMARKS = (rigid, warp, interfaces, resampling, large, projection, ensemble, series)
BENCHMARKS += (spect, calibration, scale, together, hippocampi, kidneys, features)

if __name__ == "__main__":
    logging.getLogger("statreg_nipype").setLevel(logging.ERROR)
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"unknown benchmark {', '.join(unknown)}: choose from {', '.join(known)}")
    for chosen in sys.argv[1:] or ["rigid"]:
        print(f"\n{chosen}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            known[chosen](Path(scratch))
