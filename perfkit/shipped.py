"""Where perfkit's own notebooks and examples are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# Reports run these, and `init` copies them. A checkout's notebooks/ is such a copy, so playing there changes no report.
NOTEBOOKS = _PACKAGE / "reporting" / "template"
# In the package when it came from a wheel, and beside it in a checkout.
EXAMPLES = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"
