"""Cameras, lenses, rigs, calibration files and head pose. Conventions are in docs/conventions.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
