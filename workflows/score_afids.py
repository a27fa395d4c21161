"""Score rigid, affine and curvature registration of Colin27 to MNI152 by real raters' landmarks.

python score_afids.py DATA_DIR

DATA_DIR holds afids/, colin27/ and mni152/, as data_manifests/ describes. The raters worked on the asymmetric 2009b
template and the image is the symmetric 2009c, which shares its space but not all of its detail.
"""

import sys
from pathlib import Path

from statreg_nipype import label_kl, register

if __name__ == "__main__":
    data = Path(sys.argv[1])
    fixed, moving = (sorted((data / "afids").glob(f"{name}*.fcsv")) for name in ("MNI152", "Colin27"))
    print("transform\tparzen_kl\tgaussian_kl\tdistance_mm")
    for model in ("none", "rigid", "affine", "curvature"):
        result = model != "none" and register(data / "mni152/T1w.nii.gz", data / "colin27/ch2.nii.gz", model)
        scores = label_kl(fixed, moving, result.transform if result else None).as_dict()
        print(model, *(f"{scores[key]:.2f}" for key in ("parzen_kl", "gaussian_kl", "distance_mm")), sep="\t")
