"""A pytest plugin: Numba poses as a release beyond those that the compiler shortcut serves."""

import numba

numba.version_info = numba.version_info._replace(short=(9, 0))
