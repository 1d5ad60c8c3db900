"""Decorators for compiled functions that allocate nothing, and so can skip reference counting.

numba otherwise updates an atomic counter for each array view, which costs more than a short loop.
"""

from functools import partial

from oarlock.backend.compiled import compiled

borrowing = partial(compiled, _nrt=False)
#: For functions called only from compiled code. Compiles faster, but Python must never call them.
inner = partial(borrowing, no_cpython_wrapper=True)
