import os
from pathlib import Path

import pytest

os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0", NO_ALBUMENTATIONS_UPDATE="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, calibrations and photos, which is not part of the project."""
    folder = os.environ.get("KILOPOSE_TEST_DATA")
    if not folder:
        pytest.skip("KILOPOSE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """`finished(name)` is an output folder that must not be changed. `bank` holds the same samples as `wild`."""
    from finished_sets import render_once

    return lambda name: render_once(tmp_path_factory.getbasetemp() / "finished", name)
