"""Where the notebooks and examples are: in the package when it came from a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_HOME = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent
NOTEBOOKS, EXAMPLES = _HOME / "notebooks", _HOME / "data"
