"""Rid a photo of its backdrop's colour, and carry the person on where its frame ends."""

import cv2
import numpy as np

from kilopose.calib.arrays import Bools, Bytes, Floats

# Widths, as pixels plus a share of the head's size:
_DOUBT = 4.0, 0.025  # how far inside the mask's edge the backdrop may show
_HALO = 3.0, 0.005  # how far its colour may bleed, through blur and JPEG's coarse colour
_MIXED = 1.5  # pixels: this near to the backdrop, no colour is the person's alone
_SAME_SHARE, _SAME_LEVELS = 0.4, 70.0  # a pixel is backdrop within this share of the contrast, and these grey levels
_TAINT = 0.07  # the share of backdrop from which a pixel of the halo is replaced
_NOISE = 4.0  # grey levels: a smaller step toward the backdrop's colour is not seen
_BLEND = 0.05  # head sizes over which a photo gives way to the render
_DARK = 8.0  # grey levels added before dividing colours


def without_backdrop(photo: Bytes, mask: Bools, head_size: float) -> Bytes:
    """RGB in which the person's own colours run up to the mask's edge and a little past it.

    The backdrop is followed in from that edge. Beside it, pixels that lean toward its colour are replaced too.
    """
    doubt, halo = (pixels + share * head_size for pixels, share in (_DOUBT, _HALO))
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    room = round(3 * doubt)
    window = np.s_[max(top - room, 0) : top + height + room, max(left - room, 0) : left + width + room]
    part, mask = photo[window], mask[window]
    if mask.all() or not mask.any():
        return photo
    depth, distance = _distance_within(mask), _distance_within(~mask)
    core = depth > min(doubt, depth.max() / 2)
    rows, columns = np.nonzero(mask & ~core)
    own, step = part[rows, columns], max(1, int(doubt / 3))
    backdrop = spread(part, distance > min(2, distance.max() / 2), step)[rows // step, columns // step]
    contrast = np.linalg.norm(backdrop - spread(part, core, step)[rows // step, columns // step], axis=1)
    showing = ~mask
    showing[rows, columns] = np.linalg.norm(own - backdrop, axis=1) < np.minimum(_SAME_SHARE * contrast, _SAME_LEVELS)
    # A patch of the backdrop's colour that lies wholly inside is the person's own.
    pieces = np.asarray(cv2.connectedComponents((showing | (depth <= _MIXED)).view(np.uint8))[1], np.int32)
    outer = np.zeros(pieces.max() + 1, bool)
    outer[pieces[~mask]] = True
    clearance = _distance_within(~(showing & outer[pieces]))
    clean = core | (clearance > halo)

    person = spread(part, clean)[rows, columns]
    contrast = np.linalg.norm(backdrop - person, axis=1) + 1e-6
    lean = np.einsum("ij,ij->i", own - person, backdrop - person) / contrast
    tainted = np.zeros(mask.shape, np.uint8)
    tainted[rows, columns] = lean > np.maximum(_TAINT * contrast, _NOISE)
    clean |= (clearance > _MIXED) & (cv2.dilate(tainted, np.ones((3, 3), np.uint8)) == 0)
    result = photo.copy()
    result[window] = cv2.convertScaleAbs(spread(part, clean))
    return result


def continued(photo: Bytes, render: Bytes, margin: Floats, head_size: float) -> Bytes:
    """RGB `photo` where `margin` (H, W) is positive, passing into the premultiplied `render` in the photo's colours."""
    covered = render[..., 3] > 127
    known = covered & (margin > 0)
    if not known.any():
        return photo
    drawn = spread(np.asarray(cv2.cvtColor(render, cv2.COLOR_mRGBA2RGBA), np.uint8)[..., :3], covered)
    step = max(1, round(_BLEND * head_size))
    gain = (spread(photo, known, step) + _DARK) / (spread(drawn, known, step) + _DARK)
    gain = cv2.resize(gain, None, fx=step, fy=step)[: photo.shape[0], : photo.shape[1]]
    weight = blend_weight(margin, head_size)[..., None]
    mixed = weight * photo + (1 - weight) * ((drawn + _DARK) * gain - _DARK)
    return np.asarray(np.clip(mixed + 0.5, 0, 255), np.uint8)


def blend_weight(margin: Floats, head_size: float) -> Floats:
    """The photo's share (H, W), from 0 at its frame to 1 a little way in."""
    return np.asarray(np.clip(margin / np.float32(_BLEND * head_size), 0, 1))


def spread(colours: Bytes | Floats, known: Bools, step: int = 1) -> Floats:
    """RGB float32 that is `colours` where `known`, and elsewhere a mean of the nearest known ones.

    With `step`, each pixel of the result stands for a square of that many a side.
    """
    weighted = cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA)
    weighted[..., 3] = 1
    level = cv2.copyTo(weighted, known.view(np.uint8)).astype(np.float32)
    if step > 1:
        padded = cv2.copyMakeBorder(level, 0, -level.shape[0] % step, 0, -level.shape[1] % step, cv2.BORDER_CONSTANT)
        level = _firmed(np.asarray(cv2.resize(padded, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)))
    return np.asarray(cv2.cvtColor(_filled(level), cv2.COLOR_RGBA2RGB), np.float32)


def _filled(level: Floats) -> Floats:
    """Premultiplied (H, W, 4) laid over ever coarser copies of itself."""
    if max(level.shape[:2]) == 1:
        return np.asarray(level / max(level[0, 0, 3], 1e-20))
    coarse = _filled(_firmed(np.asarray(cv2.pyrDown(level))))
    under = cv2.pyrUp(coarse, dstsize=level.shape[1::-1])
    return np.asarray(cv2.add(level, cv2.multiply(under, cv2.merge([1 - level[..., 3]] * 4))))


def _firmed(level: Floats) -> Floats:
    """A pixel that is a quarter known counts as known."""
    return np.asarray(cv2.divide(level, cv2.merge([np.maximum(level[..., 3], 0.25)] * 4)))


def _distance_within(mask: Bools) -> Floats:
    """To the nearest pixel that is not set. The image's own border is no edge."""
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5), np.float32)
