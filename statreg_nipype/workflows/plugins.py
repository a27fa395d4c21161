"""Nipype's plugins, with the gaps closed through which a run would hang, or end before its jobs."""

import gc
import getpass
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from traceback import format_exception
from typing import Any

from nipype import Workflow
from nipype.pipeline import plugins

from ..core.errors import InputError, StatregError
from .execution import Execution

_CLUSTER_POLL_SECONDS = 2.0


def _become_worker() -> None:
    """A worker leaves Ctrl-C to its parent, tidies up when told to stop, and does not outlive the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


class _Workers:
    """A pool of one process for each running job, so that a killed process takes no other job with it."""

    def __init__(self) -> None:
        self._latest: dict[ProcessPoolExecutor, Future[Any]] = {}

    def submit(self, *task: Any) -> Future[Any]:
        idle = (pool for pool, job in self._latest.items() if job.done() and not job.exception())
        pool = next(idle, None) or ProcessPoolExecutor(1, initializer=_become_worker)
        self._latest[pool] = pool.submit(*task)
        return self._latest[pool]

    def shutdown(self) -> None:
        for pool, job in self._latest.items():
            for process in [] if job.done() else pool._processes.values():
                process.terminate()
            pool.shutdown()
        self._latest.clear()


class MultiProcPlugin(plugins.MultiProcPlugin):
    """Nipype's loses a dead worker's exception in a callback, and waits for ever."""

    def __init__(self, plugin_args: dict[str, Any]) -> None:
        super().__init__(plugin_args)
        self.pool.shutdown()  # type: ignore[has-type]
        self.pool = _Workers()

    def _async_callback(self, job: Future[Any]) -> None:
        pass

    def _get_result(self, taskid: int) -> Any:
        if not (job := self._task_obj[taskid]).done():
            return None
        return {"result": None, "traceback": format_exception(job.exception())} if job.exception() else job.result()


def _scheduler(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


class SGEPlugin(plugins.SGEPlugin):
    """Nipype's asks qacct about a job that has left the queue, cannot read the answer, and waits for ever."""

    def _is_pending(self, taskid: int) -> bool:
        answer = _scheduler("qstat", "-j", str(taskid))
        return "do not exist" not in answer.stdout + answer.stderr


def _slurm_jobs(mark: str) -> list[str]:
    """Those of our run that wait or run. While the controller does not answer, nothing is known to have ended."""
    for _ in range(30):
        queue = _scheduler("squeue", "--noheader", f"--user={os.getuid()}", "--format=%i %k")
        if not queue.returncode:
            return [line.split()[0] for line in queue.stdout.splitlines() if mark in line]
        time.sleep(_CLUSTER_POLL_SECONDS)
    raise StatregError(f"squeue does not answer ({queue.stderr.strip()}); the jobs may still be running")


def _wait_for_slurm(mark: str) -> None:
    while _slurm_jobs(mark):
        time.sleep(_CLUSTER_POLL_SECONDS)


def _prepare_for_cluster(workflow: Workflow, execution: Execution, key: str) -> None:
    program = key.removesuffix("_args")
    if not shutil.which(program):
        raise InputError(f"the {execution.plugin} plugin needs {program}, which is not on the PATH")
    # Nipype writes these into shell scripts without quotes.
    for path, remedy in ((workflow.base_dir, "give --work-dir another"), (sys.executable, "install in another")):
        if not re.fullmatch(r"[\w@+=:,./-]+", path):
            raise InputError(f"{path}: cluster plugins cannot use a path with spaces or such signs; {remedy} folder")
    os.environ.setdefault("LOGNAME", getpass.getuser())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    workflow.config["execution"]["poll_sleep_duration"] = _CLUSTER_POLL_SECONDS
    for node in map(workflow.get_node, workflow.list_node_names()):
        # SLURMGraph joins these to the global ones with no space.
        node.plugin_args = {key: " " + execution.resources(node.n_procs, node.mem_gb)}
    if program == "sbatch":  # SLURMGraph would queue nothing, and not say so
        asked = {
            execution.plugin_args.get(key, "") + node.plugin_args[key]
            for node in map(workflow.get_node, workflow.list_node_names())
        }
        for arguments in asked:
            trial = _scheduler("sbatch", "--test-only", *shlex.split(arguments), "--wrap=true")
            if trial.returncode:
                raise InputError(f"sbatch refuses '{arguments.strip()}': {' '.join(trial.stderr.split())}")


@contextmanager
def runner(workflow: Workflow, execution: Execution, jobs: int, **arguments: Any) -> Iterator[Any]:
    """The plugin to give ``Workflow.run``. The block ends when every job has; an exception stops the jobs."""
    name, arguments = execution.plugin_for(jobs), execution.plugin_args | arguments
    if name == "Linear":
        yield plugins.LinearPlugin(arguments)
    elif name == "MultiProc":
        plugin = MultiProcPlugin({"raise_insufficient": False} | arguments | {"n_procs": execution.cores})
        gc.freeze()  # the plugin collects garbage at every poll, which would keep a core busy
        try:
            yield plugin
        finally:
            gc.unfreeze()
            plugin.pool.shutdown()
    elif name.startswith("SLURM"):
        _prepare_for_cluster(workflow, execution, "sbatch_args")
        mark = f"statreg_{uuid.uuid4().hex}"
        graph_only = " --kill-on-invalid-dep=yes" if name == "SLURMGraph" else ""
        arguments["sbatch_args"] = f"{arguments.get('sbatch_args', '')} --comment={mark}{graph_only}"
        try:
            yield getattr(plugins, f"{name}Plugin")(plugin_args=arguments)
            _wait_for_slurm(mark)
        except (KeyboardInterrupt, SystemExit):
            _scheduler("scancel", *_slurm_jobs(mark))
            _wait_for_slurm(mark)  # or they would write on while the work folder is cleared
            raise
    else:
        _prepare_for_cluster(workflow, execution, "qsub_args")
        plugin = (SGEPlugin if name == "SGE" else plugins.PBSPlugin)(plugin_args=arguments)
        try:
            yield plugin
        except (KeyboardInterrupt, SystemExit):
            _scheduler("qdel", *map(str, plugin._pending))
            raise
