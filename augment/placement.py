"""Where in the frame a person may be put."""

from kilopose.calib.arrays import Floats

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
_MARGIN = 1.0  # pixels between the outline and the frame's edge


def bounds(points: Floats) -> Box:
    xs, ys = points.T.tolist()
    return min(xs), min(ys), max(xs), max(ys)


def allowed_shifts(outline: Box, head_box: Box | None, width: int, height: int, freedom: float = 1.0) -> Box:
    """The least and greatest shifts (x0, y0, x1, y1) that leave both boxes in the frame.

    An outline too large for the frame is centred, as far as `head_box` allows. `freedom` narrows the range about
    its middle.
    """
    ranges = []
    for axis, side in enumerate((width, height)):
        low, high = _MARGIN - 0.5 - outline[axis], side - 0.5 - _MARGIN - outline[axis + 2]
        if low > high:
            low = high = (low + high) / 2
        if head_box is not None:
            least, most = -0.5 - head_box[axis], side - 0.5 - head_box[axis + 2]
            low, high = (min(max(end, least), most) for end in (low, high))
        middle, half = (low + high) / 2, freedom * (high - low) / 2
        ranges.append((middle - half, middle + half))
    (x0, x1), (y0, y1) = ranges
    return x0, y0, x1, y1
