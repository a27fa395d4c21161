"""Speed and accuracy on the project's own simulated scans, beside the peers that are installed.

    python benchmarks/run.py [NAME ...]

With no name it runs the headline comparison, "rigid". Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import peers
import SimpleITK as sitk

from statreg_nipype import Image, register, resample, save_image
from statreg_nipype.core.transforms import chain
from statreg_nipype.io.images import like_source
from statreg_nipype.spect.simulation import Focus, Patient, centred_grid, random_warp

BRAIN_POINTS = np.random.default_rng(0).uniform([-50, -80, -20], [50, 45, 55], (300, 3))
STATREG = [sys.executable, "-m", "statreg_nipype"]


def timed(function, *arguments, repeats=1):
    seconds = []
    for _ in range(repeats):
        start, result = time.perf_counter(), function(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def process(*arguments):
    subprocess.run(arguments, check=True, capture_output=True)


def saved(folder, **scans):
    for name, scan in scans.items():
        save_image(getattr(scan, "image", scan), folder / f"{name}.nii")
    return [folder / f"{name}.nii" for name in scans]


def compare(pairs, model):
    """Each pair is a kind, two files, and corresponding points. Prints median error and time."""
    runs = defaultdict(list)
    for number, (kind, paths, source, target) in enumerate(pairs):
        for tool in peers.installed():
            if number == 0 and (model == "rigid" or tool is peers.statreg):
                tool(*paths, model)  # loading and compiling are not timed
            transform, seconds = timed(tool, *paths, model)
            runs[kind, tool.__name__].append(
                (np.linalg.norm(transform.map_points(source) - target, axis=1).mean(), seconds)
            )
    for (kind, name), values in runs.items():
        (error, seconds), ours = np.median(values, 0), np.median(runs[kind, "statreg"], 0)[1]
        print(f"{kind:16}{name:9}{error:8.2f} mm{seconds:8.2f} s{seconds / ours:7.1f}x our time")


def rigid(folder):
    def pairs():
        for seed in range(100, 102):
            head = Patient(seed)
            t1, spect = head.mri(), head.spect()
            kinds = {"CT to T1": (t1, head.ct()), "T2 to T1": (t1, head.mri("t2")), "PET to T1": (t1, head.pet())}
            for kind, (fixed, moving) in (
                kinds | {"SPECT to T1": (t1, spect), "SPECT to SPECT": (spect, head.spect())}
            ).items():
                yield (
                    kind,
                    saved(folder, f=fixed, m=moving),
                    head.locate(fixed, BRAIN_POINTS),
                    head.locate(moving, BRAIN_POINTS),
                )

    compare(pairs(), "rigid")


def warp(folder):
    head, grid = Patient(100, 3, 3), centred_grid((124, 150, 124), (1.5, 1.5, 1.5))
    moving = head.mri(grid=grid)
    target = head.locate(moving, BRAIN_POINTS)
    head.to_template = chain(
        random_warp(np.random.default_rng(0), centred_grid((80,) * 3, (4,) * 3), 2.0, 50), head.to_template
    )
    fixed = head.mri(grid=grid)
    compare([("T1 to T1", saved(folder, f=fixed, m=moving), head.locate(fixed, BRAIN_POINTS), target)], "curvature")


def interfaces(folder):
    """One CT to MR registration through each interface, and by the elastix program.

    All but the function write the image.
    """
    from statreg_nipype.interfaces import RigidRegistration

    head = Patient(100)
    fixed, moving = saved(folder, f=head.mri("t2"), m=head.ct())
    ways = {
        "function": lambda: register(fixed, moving),
        "node": lambda: RigidRegistration(fixed_image=fixed, moving_image=moving, num_threads=2).run(cwd=folder),
        "command": lambda: process(*STATREG, "register", fixed, moving, "-o", folder / "out", "--overwrite"),
        "elastix program": lambda: peers.elastix_command(fixed, moving, folder / "elastix", "Euler"),
    }
    for name, way in ways.items():
        print(f"{name:16}{timed(way, repeats=3)[1]:8.2f} s")


def resampling(folder):
    image, matrix = Patient(100).mri().image, Patient(101).spect().pose
    theirs = like_source(image.with_data(image.data), sitk.Image())
    for name, transform in (
        ("matrix", matrix),
        ("field", register(image, Patient(101).mri().image, "curvature").transform),
    ):
        ours, converted = timed(resample, image, image, transform, repeats=15)[1], transform.to_sitk()
        seconds = timed(sitk.Resample, theirs, theirs, converted, repeats=15)[1]
        print(f"{name:8} ours {ours:.3f} s, SimpleITK {seconds:.3f} s")


def large(folder):
    """Time and peak memory (of arrays, inputs included) as images grow."""
    head = Patient(100)
    scans = [head.mri().image, head.mri().image]
    for shape, model in (
        ((176, 224, 176), "rigid"),
        ((512, 512, 600), "rigid"),
        ((88, 112, 88), "curvature"),
        ((176, 224, 176), "curvature"),
    ):
        grid = scans[0].grid.with_spacing(np.divide(scans[0].grid.shape, shape))
        onto = Image(np.broadcast_to(np.float32(0), shape), grid.affine)
        paths = saved(folder, f=resample(scans[0], onto), m=resample(scans[1], onto))
        tracemalloc.start()
        register(*paths, model)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = timed(register, *paths, model)[1]
        print(f"{model:10}{shape!s:18}{seconds:6.2f} s{peak / 1e6:7.0f} MB, {peak / 8 / grid.size:.1f}x the two images")


def spect(folder):
    head = Patient(100)
    ictal, interictal, mri = saved(folder, a=head.spect(Focus((-50, -15, -15))), b=head.spect(), mri=head.mri())
    ours = [*STATREG, "subtract", "--ictal", ictal, "--interictal", interictal, "--mri", mri, "-o", folder / "ours"]
    script = [
        sys.executable,
        Path(__file__).with_name("spect_with_elastix.py"),
        ictal,
        interictal,
        mri,
        folder / "theirs",
    ]
    print(f"ours {timed(process, *ours, repeats=3)[1]:.1f} s")
    for steps in ("all", "linear"):
        print(f"scripted on elastix, {steps} steps {timed(process, *script, steps)[1]:.1f} s")


def calibration(folder):
    """How often patients with no focus get a significant increase or decrease; each should be near 5%."""
    from statreg_nipype.spect.derivatives import StudyResults, significant

    for level, noise in enumerate((0.02, 0.04, 0.08)):
        for seed in range(16):
            head, place = Patient(200 + 16 * level + seed), folder / f"{noise}/sub-{seed}/spect"
            saved(
                place,
                **{f"sub-{seed}_task-{state}_spect": head.spect(noise=noise) for state in ("ictal", "interictal")},
            )
        process(*STATREG, "spect", folder / str(noise), folder / f"out{noise}", "participant")
        tables = [study.clusters for study in StudyResults.below(folder / f"out{noise}")]
        alarms = {sign: sum(bool(significant(table, sign)) for table in tables) for sign in ("hyper", "hypo")}
        print(f"counting noise {noise:.0%}: {alarms} of {len(tables)}")


if __name__ == "__main__":
    known = {
        benchmark.__name__: benchmark for benchmark in (rigid, warp, interfaces, resampling, large, spect, calibration)
    }
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"unknown benchmark {', '.join(unknown)}: choose from {', '.join(known)}")
    for chosen in sys.argv[1:] or ["rigid"]:
        print(f"\n{chosen}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            known[chosen](Path(scratch))
