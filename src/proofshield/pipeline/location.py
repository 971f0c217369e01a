"""Where the Snakefile and the built-in configurations and models are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
"""A wheel carries a copy of them. An editable install uses the checkout."""
