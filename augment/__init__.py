"""Augmenters, shards and data sets."""

from importlib.util import find_spec

import lazy_loader

_EXTRAS = {"AlbumentationsAdapter": "albumentations", "KorniaAdapter": "kornia", "default_kornia_stage": "kornia"}

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# `help` and `import *` fetch every listed name, so those of a missing extra are left out.
__all__ = [name for name in _names if name not in _EXTRAS or find_spec(_EXTRAS[name])]


def __dir__() -> list[str]:
    return __all__
