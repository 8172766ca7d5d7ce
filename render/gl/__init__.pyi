from .renderer import GlRenderer as GlRenderer
from .renderer import gl_name as gl_name
