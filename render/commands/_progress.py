"""Progress bars and notes on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

tqdm.monitor_interval = 0  # no background thread, so workers can be forked


class Terminal:
    """A `Progress` for people: notes go to standard output, and bars to standard error where that is a terminal."""

    def note(self, message: str) -> None:
        tqdm.write(message)

    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        with tqdm(desc=name, total=total, unit=f" {unit}", disable=None, smoothing=0, dynamic_ncols=True) as bar:
            yield bar.update
