"""Find the files that a table names."""

from pathlib import Path

from kilopose.calib.camera import folded


class Finder:
    """Takes either kind of slash, and another letter case or form of accents where only one file fits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, name: str) -> Path | None:
        try:
            if (self._folder / name).is_file():
                return self._folder / name
            path = self._folder
            for part in Path(name.replace("\\", "/")).parts:
                path /= part if (path / part).exists() else self._alike(path, part)
            return path if path.is_file() else None
        except OSError:
            return None

    def _alike(self, folder: Path, name: str) -> str:
        if folder not in self._listings:
            self._listings[folder] = {}
            for path in folder.iterdir():
                self._listings[folder].setdefault(folded(path.name), []).append(path.name)
        names = self._listings[folder].get(folded(name), [])
        return names[0] if len(names) == 1 else name
