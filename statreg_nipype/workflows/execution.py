"""Where and how a workflow runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..core.threads import usable_cores
from ..io.files import reading

LOCAL_PLUGINS = ("Linear", "MultiProc")
# What a job asks its scheduler for. Sites differ, so a settings file can replace it.
NODE_ARGS = {
    "SLURM": "--cpus-per-task={threads} --mem={memory_mb}M",
    "SLURMGraph": "--cpus-per-task={threads} --mem={memory_mb}M",
    "SGE": "-l mem_free={memory_mb}M",
    "PBS": "-l nodes=1:ppn={threads},mem={memory_mb}mb",
}
PLUGINS = (*LOCAL_PLUGINS, *NODE_ARGS)
_SETTINGS = {"plugin": str, "plugin_args": dict, "node_args": str}


def _read_settings(path: Path) -> dict[str, Any]:
    import yaml

    with reading(path, "YAML"):
        settings = {str(key).lower(): value for key, value in yaml.safe_load(path.read_bytes()).items()}
    for key, value in settings.items():
        if key not in _SETTINGS:
            raise InputError(f"{path}: unknown setting {key!r}; there are {', '.join(_SETTINGS)}")
        if value is not None and not isinstance(value, _SETTINGS[key]):
            raise InputError(f"{path}: {key} must be {'a mapping' if _SETTINGS[key] is dict else 'text'}")
    return {key: value for key, value in settings.items() if value is not None}


@dataclass(frozen=True)
class Execution:
    """Without a ``plugin``, jobs run side by side where there are several, and one gets every core where it is alone.

    ``num_threads`` is the total on this machine, and each job's on a cluster.
    """

    plugin: str | None = None
    plugin_args: dict[str, Any] = field(default_factory=dict)
    node_args: str | None = None
    num_threads: int | None = None
    work_dir: Path | None = None

    def __post_init__(self) -> None:
        if self.plugin:
            known = {name.lower(): name for name in PLUGINS}
            if self.plugin.lower() not in known:
                raise InputError(f"unknown plugin {self.plugin!r}: choose from {', '.join(PLUGINS)}")
            object.__setattr__(self, "plugin", known[self.plugin.lower()])
        try:
            (self.node_args or "").format(threads=1, memory_mb=1)
        except (KeyError, IndexError, ValueError) as failure:
            raise InputError("node_args may hold only the fields {threads} and {memory_mb}") from failure

    @classmethod
    def from_options(cls, plugin_settings: Path | None = None, **options: Any) -> Self:
        """What is given outright wins over the settings file."""
        settings = _read_settings(plugin_settings) if plugin_settings else {}
        return cls(**settings | {key: value for key, value in options.items() if value})

    @property
    def on_cluster(self) -> bool:
        return self.plugin in NODE_ARGS

    @property
    def cores(self) -> int:
        return int(self.num_threads or self.plugin_args.get("n_procs") or usable_cores())

    def plugin_for(self, jobs: int) -> str:
        return self.plugin or ("MultiProc" if min(jobs, self.cores) > 1 else "Linear")

    def threads_for(self, jobs: int) -> int:
        """Each job's threads, when this many are ready at once."""
        if self.on_cluster:
            return self.num_threads or 1
        return self.cores if self.plugin_for(jobs) == "Linear" else max(self.cores // max(jobs, 1), 1)

    def resources(self, threads: int, memory_gb: float) -> str:
        arguments = NODE_ARGS[str(self.plugin)] if self.node_args is None else self.node_args
        if self.node_args is None and self.plugin == "SGE" and threads > 1:
            arguments += " -pe smp {threads}"
        return arguments.format(threads=threads, memory_mb=round(1000 * memory_gb))
