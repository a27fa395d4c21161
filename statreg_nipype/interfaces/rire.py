"""The two steps of the RIRE evaluation."""

import shutil
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from ..evaluation.rire.database import Patient
from ..evaluation.rire.registration import register_patient
from ..evaluation.rire.scores import score
from ..io.files import read_json, write_json
from ..reports.rire import write_evaluation
from .base import Inputs, Interface

_RECORDS = "records.json"


class _PatientInputs(Inputs):
    patient = traits.Str(mandatory=True)
    volumes = traits.Dict(mandatory=True, desc="absolute paths, by the volume's name")
    compare = traits.Bool(False, usedefault=True, desc="run every technique of the thesis")


class _PatientOutputs(TraitedSpec):
    folder = Directory(exists=True, desc="the tables, and a record of each pair")


class RegisterRirePatient(Interface):
    """Register all of a patient's pairs, reading each volume once. A pair that fails does not stop the others."""

    input_spec, output_spec = _PatientInputs, _PatientOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        given, folder = self.inputs, folder / self.inputs.patient
        patient = Patient(given.patient, {name: Path(path) for name, path in given.volumes.items()})
        write_json(folder / _RECORDS, {"Pairs": register_patient(patient, folder, given.compare)})
        return {"folder": folder}


class _ScoreInputs(Inputs):
    patients = InputMultiObject(Directory(exists=True), mandatory=True, desc="from RegisterRirePatient")
    truths = traits.Dict(usedefault=True, desc="the true tables, by patient and pair")
    others = traits.Dict(usedefault=True, desc="the same for other tools, by their names")
    targets = File(exists=True, desc="a table of targets in RIRE's coordinates")
    simulated = traits.Bool(False, usedefault=True)


class _ScoreOutputs(TraitedSpec):
    folder = Directory(exists=True, desc="the patients' tables, the scores and the page")
    report = File(exists=True)
    complaint = traits.Str(desc="names the pairs without a table; empty if there are none")


class ScoreRire(Interface):
    """Gather the tables, and score them where there is truth."""

    input_spec, output_spec = _ScoreInputs, _ScoreOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        given, folder, records = self.inputs, folder / "rire", []
        for patient in map(Path, given.patients):
            records += read_json(patient / _RECORDS)["Pairs"]
            shutil.copytree(patient, folder / patient.name, ignore=shutil.ignore_patterns(_RECORDS))
        targets = Path(given.targets) if self.given("targets") else None
        write_evaluation(folder, records, score(records, given.truths, given.others, targets), given.simulated)
        failed = [
            r.get("fault") or f"{r['patient']} {' to '.join(r['pair'])}: {r['reason']}" for r in records if r["reason"]
        ]
        listed = "; ".join(list(dict.fromkeys(failed))[:3])
        complaint = f"{len(failed)} of {len(records)} pairs have no table: {listed}" if failed else ""
        return {"folder": folder, "report": folder / "rire.html", "complaint": complaint}
