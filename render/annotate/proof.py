"""The picture by which a person checks a scan's keypoints and axes."""

from io import BytesIO

import numpy as np
from PIL import Image

from kilopose.calib import face
from kilopose.calib.transforms import Similarity, rotation_looking
from kilopose.render.annotate.placing import Placement
from kilopose.render.annotate.stage import Stage, camera_towards, direction_at
from kilopose.render.labels import HIDDEN, VISIBLE, Labels
from kilopose.render.overlay import contact_sheet, draw_labels
from kilopose.render.rays import first_hits

_SIZE = 420
_AROUND = (-90, 0, 90)
_SLACK = 0.06  # eye distances: a surface this near to a point is its own


def proof_png(stage: Stage, placement: Placement) -> bytes:
    """The head at zero pose, from its right, from the front and from its left. Hidden points are hollow."""
    keypoints = placement.keypoints
    assert keypoints.forward is not None and keypoints.up is not None
    points = stage.from_file @ keypoints.points
    axes = rotation_looking(-keypoints.forward, keypoints.up).T
    stage_from_head = Similarity(axes, face.head_origin(points), face.eye_distance(points))
    pictures = []
    for around in _AROUND:
        camera = camera_towards(np.array([0, 0.4, -0.2]), direction_at(around), distance=30, span=4.8, size=_SIZE)
        camera = camera.moved(stage_from_head)
        eye = camera.camera_from_world.centre
        hits, _ = first_hits(stage.mesh.vertices, stage.mesh.faces, eye, points)
        hidden = np.linalg.norm(points - eye, axis=1) - hits > _SLACK * stage_from_head.scale
        labels = Labels(keypoints=camera.project(points), visibility=np.where(hidden, HIDDEN, VISIBLE))
        pictures.append(draw_labels(stage.picture(camera), labels))
    file = BytesIO()
    Image.fromarray(contact_sheet(pictures, len(pictures))).save(file, "PNG", compress_level=3)
    return file.getvalue()
