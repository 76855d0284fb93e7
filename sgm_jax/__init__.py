"""Find which part of one shape is which part of another.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that importing
the package does not load JAX.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
