"""New light on a scan, worked out at its vertices: ambient, two coloured lamps, shine, and the main lamp's shadow."""

from dataclasses import dataclass

import numpy as np

from kilopose.calib.arrays import Floats
from kilopose.calib.transforms import Rigid, rotation_looking, unit
from kilopose.render.jit import lean_kernel
from kilopose.render.raster import rasterise
from kilopose.render.scan import Scan
from kilopose.render.surface import Surface

_SHADOW_PIXELS = 64
_SHADOW_SPAN = 3.2  # head radii across the shadow map
_LAMP_DISTANCE = 50.0  # head radii


@dataclass(frozen=True, eq=False)
class Lights:
    """Directions point to the lamp, in the head frame. Colours are factors of the texture's."""

    ambient: Floats  # (3,)
    directions: Floats  # (2, 3): the main lamp, then the fill
    colours: Floats  # (2, 3)
    shine: float  # grey levels at the centre of a highlight
    shadow: bool


def draw_lights(
    pose: Rigid, rng: np.random.Generator, *, ambient: tuple[float, float], colour: float, shine: float, shadow: float
) -> Lights:
    """Lamps mostly in front of and above the head as the camera sees it, and about as bright in all as the texture."""
    base = rng.uniform(*ambient)
    strengths = np.array([base, max(0.95 - base, 0.1) * rng.uniform(0.8, 1.4), rng.uniform(0, 0.25)])
    colours = strengths[:, None] * np.exp(
        rng.normal(0, colour, (3, 1)) * (1, 0, -1) + rng.normal(0, colour / 3, (3, 3))
    )
    directions = unit(rng.normal(((0, -0.45, -0.8), (0, 0, -0.3)), ((0.8, 0.5, 0.4), (1, 0.7, 0.6)))) @ pose.rotation
    return Lights(colours[0], directions, colours[1:], 255 * shine * rng.random() ** 2, bool(rng.random() < shadow))


class Relighter:
    def __init__(self, scan: Scan) -> None:
        self._scan, self._surface = scan, Surface(scan.mesh.vertices, scan.mesh.faces)

    def light(self, lights: Lights, pose: Rigid, vertices: Floats | None = None) -> Floats:
        """The `light` (V, 4) of `Renderer.render`, for the mesh or for moved `vertices`."""
        scan = self._scan
        vertices = scan.mesh.vertices if vertices is None else vertices
        normals = self._surface.normals(vertices)
        lit = np.ones(len(vertices), np.float32)
        if lights.shadow:
            distance, middle = _LAMP_DISTANCE * scan.head_radius, _SHADOW_PIXELS / 2
            focal = _SHADOW_PIXELS * _LAMP_DISTANCE / _SHADOW_SPAN
            placed = np.c_[rotation_looking(-lights.directions[0], np.array([0.0, -1.0, 0.0])), (0, 0, distance)]
            projection = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]]) @ placed
            everywhere = np.ones(len(scan.mesh.faces), bool)  # faces turned to the lamp cast all the shadow
            raster = rasterise(vertices, scan.mesh.faces, projection, _SHADOW_PIXELS, _SHADOW_PIXELS, 1, everywhere)
            facing = normals @ lights.directions[0].astype(np.float32)
            _shadow(
                raster.points,
                facing,
                raster.depth.reshape(len(raster.keys), -1),
                raster.left,
                raster.top,
                distance / focal,
                lit,
            )
        light = np.empty((len(vertices), 4), np.float32)
        halfway = unit(lights.directions[0] + unit(pose.centre))
        _illuminate(normals, lit, lights.ambient, lights.directions, lights.colours, halfway, lights.shine, light)
        return light


@lean_kernel
def _shadow(points: Floats, facing: Floats, depth: Floats, left: int, top: int, texel: float, lit: Floats) -> None:
    """How much of the lamp reaches each vertex, blended over the four nearest texels of its depth map."""
    for vertex in range(len(points)):
        x, y = points[vertex, 3] - left, points[vertex, 4] - top
        if facing[vertex] <= 0 or not (0 <= x < depth.shape[1] - 1 and 0 <= y < depth.shape[0] - 1):
            continue
        column, row = int(x), int(y)
        slack = texel * (0.7 + 1.2 * np.sqrt(max(1 - facing[vertex] ** 2, 0)) / max(facing[vertex], 0.2))
        shaded = 0.0
        for down in range(2):
            for across in range(2):
                behind = (points[vertex, 2] - slack - depth[row + down, column + across]) / texel
                shaded += abs(1 - across - (x - column)) * abs(1 - down - (y - row)) * min(max(behind, 0.0), 1.0)
        lit[vertex] = 1 - 0.85 * shaded


@lean_kernel
def _illuminate(
    normals: Floats,
    lit: Floats,
    ambient: Floats,
    directions: Floats,
    colours: Floats,
    halfway: Floats,
    shine: float,
    light: Floats,
) -> None:
    for vertex in range(len(normals)):
        x, y, z = normals[vertex, 0], normals[vertex, 1], normals[vertex, 2]
        main = lit[vertex] * max(x * directions[0, 0] + y * directions[0, 1] + z * directions[0, 2], 0.0)
        fill = max(x * directions[1, 0] + y * directions[1, 1] + z * directions[1, 2], 0.0)
        sky = 0.9 - 0.15 * y  # more comes from above
        for channel in range(3):
            light[vertex, channel] = sky * ambient[channel] + main * colours[0, channel] + fill * colours[1, channel]
        light[vertex, 3] = shine * min(4 * main, 1.0) * max(x * halfway[0] + y * halfway[1] + z * halfway[2], 0.0) ** 24
