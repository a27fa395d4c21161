"""Running a workflow, and saying in plain words what failed."""

import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype import Workflow
from nipype.pipeline.engine.utils import load_resultfile

from ..core.errors import StatregError
from ..interfaces.base import swallowed_stops
from .execution import Execution
from .plugins import runner

# Nipype hands a node's exception on only as the text of its traceback.
_LAST_ERROR = re.compile(
    r"^\s*(?:statreg_nipype\.core\.errors\.\w+: (.*)|([\w.]+(?:Error|Exception|BrokenProcessPool)\b.*))$", re.MULTILINE
)
_KILLED = "its job ended without a result; it was killed, or ran out of memory or time"


def _cause(traceback: str) -> str:
    ours, other = (_LAST_ERROR.findall(traceback) or [("", "")])[-1]
    if ours:
        return str(ours)
    if "[Errno 28]" in traceback or "[Errno 122]" in traceback:
        return "the disk is full"
    killed = not other or "BrokenProcessPool" in other or "results file does not exist" in other
    return _KILLED if killed else f"it stopped unexpectedly ({other})"


@dataclass(frozen=True)
class Outcome:
    """How the nodes at a workflow's top level that run every time came out."""

    outputs: dict[str, Any]
    """Of those that finished, by name."""
    causes: dict[str, str]
    """Of every node that failed, by name."""
    general_cause: str

    def of(self, node: str) -> Any:
        """A node's outputs; or an error that says why it, or a node before it, failed."""
        if node not in self.outputs:
            raise StatregError(self.causes.get(node) or next(iter(self.causes.values()), self.general_cause))
        return self.outputs[node]


@contextmanager
def work_folder(execution: Execution, output: Path) -> Iterator[Path]:
    """The user's, or one that goes afterwards. A cluster's nodes share the output folder, but seldom /tmp."""
    if execution.work_dir:
        yield execution.work_dir.resolve()
        return
    if execution.on_cluster:
        output.mkdir(parents=True, exist_ok=True)
    where = output if execution.on_cluster else None
    with tempfile.TemporaryDirectory(prefix=".statreg-work-", dir=where, ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def run_workflow(
    workflow: Workflow, execution: Execution, base: Path, jobs: int = 1, on_step: Callable[[float], None] | None = None
) -> Outcome:
    """``jobs`` is how many nodes can run side by side. ``on_step`` hears the share of the nodes that are done."""
    for name in ("nipype", "nipype.workflow", "nipype.interface", "nipype.utils"):
        logging.getLogger(name).disabled = True
    folder, names = base / workflow.name, [name for name in workflow.list_node_names() if not name.endswith("putnode")]
    watched = [name for name in names if "." not in name and workflow.get_node(name).interface.always_run]
    for stale in ("crashes", "batch", *watched):
        shutil.rmtree(folder / stale, ignore_errors=True)
    workflow.base_dir = str(base)
    workflow.config["execution"]["crashdump_dir"] = str(folder / "crashes")
    ended: set[str] = set()
    swallowed_stops.clear()

    def count(node: Any, status: str) -> None:
        if swallowed_stops:
            raise swallowed_stops.pop()
        if status != "start" and on_step:
            ended.add(node.fullname)
            on_step(min(len(ended) / len(names), 1))

    general_cause = _KILLED
    with runner(workflow, execution, jobs, status_callback=count) as plugin:
        try:
            workflow.run(plugin)
        except Exception as failure:
            general_cause = _cause(f"{type(failure).__name__}: {failure}")
    causes = {}
    for crash in sorted(folder.glob("crashes/*.txt")):
        text = crash.read_text(errors="replace")
        if node := re.match(r"Node: \S*?(\w+)$", text, re.MULTILINE):
            causes[node[1]] = _cause(text)
    finished = [name for name in watched if any("unfinished" not in p.name for p in (folder / name).glob("_0x*.json"))]
    outputs = {name: load_resultfile(folder / name / f"result_{name}.pklz").outputs for name in finished}
    return Outcome(outputs, causes, general_cause)
