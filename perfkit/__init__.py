"""Find PyTorch performance regressions, and tell the real ones from noise."""

import lazy_loader

__version__ = "0.1.0"

# `__init__.pyi` lists the public names. Each is imported on first use, so `--help` does not wait for pandas.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("notebook", "plots", "load_ipython_extension")]
