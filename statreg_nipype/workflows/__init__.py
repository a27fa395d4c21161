"""Prebuilt Nipype workflows."""

from .. import interfaces  # noqa: F401 (first, to keep Nipype off the network)
from .cohort import init_spect_cohort_wf
from .ensemble import init_ensemble_wf
from .rire import init_rire_evaluation_wf
from .shape import init_shape_model_wf
from .spect import SpectSettings, init_spect_subject_wf, init_spect_subtraction_wf

__all__ = [
    "SpectSettings",
    "init_ensemble_wf",
    "init_rire_evaluation_wf",
    "init_shape_model_wf",
    "init_spect_cohort_wf",
    "init_spect_subject_wf",
    "init_spect_subtraction_wf",
]
