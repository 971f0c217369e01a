"""Who judges a proof, and within what limits."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from proofshield.settings import Settings


class ProofSettings(Settings):
    backend: Literal["z3", "keymaerax", "both", "auto"] = "z3"
    """`z3` is the embedded checker. With `both`, each must prove the model. `auto` is `both` where KeYmaera X is at
    hand (a jar is named, or a container engine answers and has the image) and `z3` elsewhere."""

    timeout: float | None = Field(default=None, gt=0, le=1e6)
    """Seconds for each entry and judge. By default 60 for `z3`, and 600 for KeYmaera X, whose start-up counts."""

    jar: Path | None = None
    """A KeYmaera X jar to run with `java`, in place of the container."""

    image: str = "proofshield-keymaerax:5.1.2"
    """The image that `containers/keymaerax/Dockerfile` builds."""

    memory: int = Field(default=4096, ge=256)
    """Megabytes that KeYmaera X may use."""
