"""Names for the array types that cross module borders."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Texts = NDArray[np.str_]
Patterns = NDArray[np.int16]
#: By name only: SciPy loads `scipy.sparse` at its first use, which most commands never make.
Sparse: TypeAlias = "csr_array"
