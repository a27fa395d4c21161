"""Classic SISCOM scripted on the elastix program, to time against: ICTAL INTERICTAL MRI OUTPUT_DIR.

It makes the same registrations as our workflow, with B-splines for the two non-rigid ones, then subtracts, labels
clusters and draws one picture. It leaves out our checks, statistics and report. A last argument "linear" leaves out the
B-splines too.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from peers import elastix_command
from PIL import Image
from scipy import ndimage

import statreg_nipype

ictal, interictal, mri, output = map(Path, sys.argv[1:5])
bending = [] if sys.argv[5:] == ["linear"] else ["BSpline"]
output.mkdir(exist_ok=True)
on_ictal = elastix_command(ictal, interictal, output / "spect", "Euler", *bending)
a, b = (nib.load(path).get_fdata(dtype="f4") for path in (ictal, on_ictal))
mask = (a > 0.4 * np.percentile(a, 99.5)) & (b > 0.4 * np.percentile(b, 99.5))
difference = ndimage.gaussian_filter(a / a[mask].mean() - b / b[mask].mean(), 1.5) * mask
z = nib.Nifti1Image(difference / difference[mask].std(), nib.load(ictal).affine)
nib.save(z, output / "z.nii.gz")
labels, count = ndimage.label(z.get_fdata() > 2)
np.savetxt(output / "clusters.tsv", ndimage.maximum_position(z.get_fdata(), labels, range(1, count + 1)))
fused = nib.load(elastix_command(mri, ictal, output / "mri", "Euler")).get_fdata(dtype="f4")
elastix_command(mri, Path(statreg_nipype.__file__).parent / "data/T1w.nii.gz", output / "template", "Affine", *bending)
middle = fused[:, :, fused.shape[2] // 2]
Image.fromarray(np.uint8(255 * np.clip(middle / middle.max(), 0, 1))).save(output / "slice.png")
