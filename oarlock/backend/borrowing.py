"""Compiled functions that allocate nothing, and so need not count references to their arrays.

numba otherwise counts each view with an atomic operation, which outweighs a loop over a few items.
"""

from functools import partial

from oarlock.backend.compiled import compiled

borrowing = partial(compiled, _nrt=False, no_cfunc_wrapper=True)
#: For a function that only compiled code calls. It compiles sooner, and Python must never call it.
inner = partial(borrowing, no_cpython_wrapper=True)
