"""Side views drawn with Pillow, so that rendering needs neither a display nor OpenGL."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Point = tuple[float, float]

BODY = "#0072b2"
LIMB = "#e69f00"
GROUND = "#999999"
LIMIT = "#d55e00"
GOAL = "#009e73"

_SIZE = (360, 270)
_OVERSAMPLING = 2


class Sketch:
    """A canvas in metres, `width` across and centred on `centre`, with y pointing up."""

    def __init__(self, centre: Point, width: float) -> None:
        self._image = Image.new("RGB", (_SIZE[0] * _OVERSAMPLING, _SIZE[1] * _OVERSAMPLING), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._centre = centre
        self._pixels_per_metre = self._image.width / width

    def rod(self, start: Point, end: Point, radius: float, colour: str) -> None:
        """Draw a line with round ends."""
        ends = [self._pixel(start), self._pixel(end)]
        pixels = max(1.0, radius * self._pixels_per_metre)
        self._draw.line(ends, fill=colour, width=round(2 * pixels))
        for end_pixel in ends:
            self._draw.circle(end_pixel, pixels, fill=colour)

    def ray(self, start: Point, angle: float, length: float, colour: str, radius: float = 0.005) -> None:
        """Draw a rod that leans `angle` to the right of straight up."""
        self.rod(start, (start[0] + length * np.sin(angle), start[1] + length * np.cos(angle)), radius, colour)

    def pixels(self) -> NDArray[np.uint8]:
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: Point) -> Point:
        return (
            self._image.width / 2 + (point[0] - self._centre[0]) * self._pixels_per_metre,
            self._image.height / 2 - (point[1] - self._centre[1]) * self._pixels_per_metre,
        )
