"""Motion along a line, for vehicles that cannot reverse."""


def travel(speed: float, acceleration: float, time: float) -> tuple[float, float]:
    """The way gone and the speed after `time`. A vehicle that brakes to a stop stays there."""
    if speed + acceleration * time < 0:
        return speed**2 / (-2 * acceleration), 0.0
    return time * (speed + acceleration * time / 2), speed + acceleration * time
