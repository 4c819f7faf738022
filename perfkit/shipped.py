"""perfkit's own notebooks and examples. A wheel has them inside the package, and a checkout beside it."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).parent
_HOME = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent
NOTEBOOKS = _HOME / "notebooks"
EXAMPLES = _HOME / "data"


def is_outdated(notebook: Path) -> bool:
    """Whether it calls what only the notebooks of earlier releases could."""
    return bool(re.search(rb"\bnotebook\.(page|investigation|history|load_[a-z]+)\(", notebook.read_bytes()))
