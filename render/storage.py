"""Write files whole or not at all, and name them by their content."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def writing(path: Path, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is complete. Until then it lies beside it, or in `drafts`."""
    draft = (drafts or path.parent) / f".{path.name[:100]}.{secrets.token_hex(4)}.part"
    try:
        with draft.open("xb", buffering=1 << 20) as file:
            yield file
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, drafts: Path | None = None) -> None:
    with writing(path, drafts) as file:
        file.write(content)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
