from .labels import Labels as Labels
from .mesh import Mesh as Mesh
from .mesh_files import load_mesh as load_mesh
from .options import ScanOptions as ScanOptions
from .scan import Scan as Scan
from .scan import load_scan as load_scan
from .view import Cutout as Cutout
from .view import View as View
