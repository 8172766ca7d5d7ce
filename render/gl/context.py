"""The process's one OpenGL context, which pyrender opens through EGL without a display."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from kilopose.calib.errors import InputError

_SOFTWARE = ("llvmpipe", "softpipe", "swrast")
_EGL_REMEDY = (
    "Install the GPU's driver, or Mesa (on Debian and Ubuntu: libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0), "
    "or use --renderer cpu."
)


class Context(NamedTuple):
    gl: Any  # the module OpenGL.GL
    platform: Any  # pyrender's EGLPlatform
    name: str  # the device and the driver's version


def check_installed() -> None:
    """Refuse to go on without the extra. This loads no GL, so the process may still fork."""
    if find_spec("pyrender") is None:
        raise InputError('The pyrender renderer needs an extra. Run: pip install ".[gl]"')


@cache
def open_context() -> Context:
    """On the device numbered by EGL_DEVICE_ID, else on the first GPU that works, else in software.

    It stays open until the process ends: closing one would end every context on its device.
    """
    check_installed()
    os.environ["PYOPENGL_PLATFORM"] = "egl"
    cause, software = "EGL lists no device", None
    try:
        from OpenGL import GL
        from pyrender.platforms import egl

        chosen = os.environ.get("EGL_DEVICE_ID")
        devices = [egl.get_device_by_index(int(chosen))] if chosen else egl.query_devices()
    except Exception as error:  # a missing library surfaces as almost any type
        raise InputError(f"The pyrender renderer cannot start EGL: {_brief(error)}. {_EGL_REMEDY}") from error
    for device in devices:
        try:
            platform = egl.EGLPlatform(1, 1, device)
            platform.init_context()
            name = ", ".join(GL.glGetString(key).decode() for key in (GL.GL_RENDERER, GL.GL_VERSION))
        except Exception as error:
            cause = _brief(error)
            continue
        if not any(word in name for word in _SOFTWARE):
            return Context(GL, platform, name)
        software = software or Context(GL, platform, name)
    if software is None:
        raise InputError(f"The pyrender renderer cannot start EGL: {cause}. {_EGL_REMEDY}")
    return software


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
