"""The built-in scan, and the script that bakes it."""

from pathlib import Path

BUST = Path(__file__).parent / "bust"
