"""The SPECT workflow from Python, on two processes.

python spect_subtraction.py ICTAL INTERICTAL MRI OUTPUT_DIR
"""

import sys
from pathlib import Path

from statreg_nipype.workflows import init_spect_subtraction_wf

if __name__ == "__main__":
    ictal, interictal, mri, output = (Path(argument).absolute() for argument in sys.argv[1:])
    workflow = init_spect_subtraction_wf(output_dir=output, subject="01")
    workflow.base_dir = output / "work"
    workflow.inputs.inputnode.ictal = ictal
    workflow.inputs.inputnode.interictal = interictal
    workflow.inputs.inputnode.mri = mri
    workflow.run("MultiProc", plugin_args={"n_procs": 2})
