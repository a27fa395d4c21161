"""Pairwise registration and resampling, beside the peers."""

import tracemalloc
from collections import defaultdict

import numpy as np
import peers
import SimpleITK as sitk
from harness import BRAIN_POINTS, STATREG, process, saved, timed

from statreg_nipype import Image, register, resample
from statreg_nipype.core.transforms import chain
from statreg_nipype.io.images import like_source
from statreg_nipype.spect.simulation import Patient, centred_grid, random_warp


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


def projection(folder):
    """Head CT up to 10 degrees and 16 mm apart an axis, from images in memory; then how far each method reaches."""
    ways = {
        "projection": lambda f, m: register(f, m, method="projection").transform,
        "sweeps alone": lambda f, m: register(f, m, method="projection", coupled=False).transform,
        "sampled": lambda f, m: register(f, m).transform,
        "SimpleITK": peers.simpleitk_mean_squares,
    }
    for name, slices, kept, count in (
        ("256x256x160", 160, 160, 3),
        ("70-slice slab", 160, 70, 3),
        ("256 cubed", 256, 256, 2),
    ):
        runs = defaultdict(list)
        for seed in range(100, 100 + count):
            head = Patient(seed, 0, 0)
            fixed = head.ct(centred_grid((256, 256, slices), (1, 1, 1)))
            head.restlessness = 10, 16
            moving = head.ct(centred_grid((256, 256, kept), (1, 1, 1)))
            for way, function in ways.items():
                found, seconds = timed(function, fixed.image, moving.image, repeats=1 if way == "SimpleITK" else 3)
                runs[way].append((_error(found, head, fixed, moving), seconds))
        for way, values in runs.items():
            (error, seconds), worst = np.median(values, 0), np.max(values, 0)[0]
            print(f"{name:16}{way:14}{error:8.3f} mm, worst{worst:8.3f}{seconds:8.2f} s", flush=True)

    def from_projection(fixed, moving):
        return register(fixed, moving, initial=register(fixed, moving, method="projection").transform).transform

    ways = {"projection": ways["projection"], "sampled": ways["sampled"], "sampled from projection": from_projection}
    grid = centred_grid((112, 112, 112), (2.2, 2.2, 2.2))
    for degrees in (20, 45, 90):
        head, misses = Patient(degrees, 0, 0), dict.fromkeys(ways, 0)
        fixed, head.restlessness = head.ct(grid), (degrees, 16)
        for moving in (head.ct(grid) for _ in range(10)):
            for way, function in ways.items():
                misses[way] += _error(function(fixed.image, moving.image), head, fixed, moving) > 1
        print(f"up to {degrees} degrees an axis, misses of 10: {misses}", flush=True)


def _error(transform, head, fixed, moving):
    source, target = head.locate(fixed, BRAIN_POINTS), head.locate(moving, BRAIN_POINTS)
    return float(np.linalg.norm(transform.map_points(source) - target, axis=1).mean())
