"""A lookup that is built once."""

import os
import shutil
import tempfile
import weakref

from ._tables import Path


def _remove(folder: str, owner: int) -> None:
    # A forked child shares the file, and does not own it.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Index:
    """An `.mjx` file, which serves wherever a table does. Pickling it carries its bytes along."""

    def __init__(self, name: str, path: Path | None = None) -> None:
        self._name = name
        if path is None:
            folder = tempfile.mkdtemp(prefix="mapjoin-")
            weakref.finalize(self, _remove, folder, os.getpid())
            path = os.path.join(folder, f"{os.path.basename(name)}.mjx")
        self._path = os.path.abspath(path)

    def __fspath__(self) -> str:
        return self._path

    def __getstate__(self) -> tuple[str, bytes]:
        with open(self, "rb") as file:
            return self._name, file.read()

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        Index.__init__(self, state[0])
        with open(self, "wb") as file:
            file.write(state[1])

    def __repr__(self) -> str:
        return f"<mapjoin.Index {self._path}>"
