"""One set of results in an output folder, such as a subject's.

The folder never mixes two runs, and an earlier run is never lost: it moves into superseded/ as a zip file. A hidden
record lists the files, and the fingerprint of all that they were made from.
"""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..core.errors import InputError
from .files import read_json, same_result, write_json, writing

FORMAT_VERSION = 1


class Results:
    def __init__(self, output: Path, name: str) -> None:
        self.output, self.name = output, name
        self._record, self._scratch = output / ".statreg" / f"{name}.json", output / f".partial-{name}"

    def _recorded(self) -> tuple[list[Path], str | None]:
        with suppress(InputError, KeyError, TypeError):
            record = read_json(self._record)
            files = [Path(name) for name in record["Files"]]
            return [path for path in files if not path.is_absolute() and ".." not in path.parts], record["Inputs"]
        return [], None

    def _write_record(self, files: list[Path], inputs: str | None) -> None:
        names = [path.as_posix() for path in files]
        write_json(self._record, {"FormatVersion": FORMAT_VERSION, "Files": names, "Inputs": inputs})

    def standing(self) -> list[Path]:
        """The files that are there now, relative to the output folder."""
        return [path for path in self._recorded()[0] if (self.output / path).is_file()]

    def worth_keeping(self) -> bool:
        return True

    def is_current(self, inputs: str) -> bool:
        files, made_from = self._recorded()
        return made_from == inputs and all((self.output / path).is_file() for path in files)

    def seal(self, inputs: str) -> None:
        """Note that the results are whole, and what they were made from."""
        self._write_record(self._recorded()[0], inputs)

    def retire(self, successor: Path | None = None) -> None:
        """Clear the results away, and any other file that those in the folder ``successor`` would replace."""
        coming = _files_below(successor) if successor else []
        earlier = _pages_first({*self.standing(), *(path for path in coming if (self.output / path).is_file())})
        unchanged = successor and all(same_result(self.output / path, successor / path) for path in earlier)
        if earlier and not unchanged and self.worth_keeping():
            names = (self.output / "superseded" / f"{self.name}_{number}.zip" for number in count(1))
            with (
                writing(next(name for name in names if not name.exists())) as scratch,
                zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive,
            ):
                for path in earlier:
                    archive.write(self.output / path, path)
        for path in earlier:
            (self.output / path).unlink()
        for folder in sorted({self.output / parent for path in earlier for parent in path.parents[:-1]}, reverse=True):
            if not any(folder.iterdir()):
                folder.rmdir()
        self._record.unlink(missing_ok=True)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """A scratch copy of the output folder. Old pages go first and new ones come last, so a page means a whole."""
        shutil.rmtree(self._scratch, ignore_errors=True)  # what a killed run left
        self._scratch.mkdir(parents=True)
        try:
            yield self._scratch
            self.retire(self._scratch)
            self._write_record(files := _files_below(self._scratch), None)
            for path in reversed(files):
                (self.output / path).parent.mkdir(parents=True, exist_ok=True)
                (self._scratch / path).replace(self.output / path)
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)


def _pages_first(paths: set[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (path.suffix != ".html", path))


def _files_below(folder: Path) -> list[Path]:
    return _pages_first({path.relative_to(folder) for path in folder.rglob("*") if path.is_file()})
