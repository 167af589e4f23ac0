"""Run Gaussian boson samplers as reservoir computers.

Each public name is imported on first use, from the module that `__init__.pyi` gives for it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
