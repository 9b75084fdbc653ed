"""Python imports this as it starts. It installs the aliases, and then gives way to any other `sitecustomize`."""

import importlib.util
import os
import sys

if __name__ == "sitecustomize":
    # A Python of another environment, which the program may start, keeps its own `torch`.
    if sys.version_info >= (3, 11) and importlib.util.find_spec("rushlight"):
        importlib.import_module("_rushlight_aliasing").install()
    if os.environ.get("_RUSHLIGHT_PROFILED_PROCESS") == str(os.getpid()):
        importlib.import_module("_rushlight_profiling")
    # MPICH's launcher overlooks the failure of a rank that has not joined the job yet, and the others wait for ever.
    if os.environ.get("_RUSHLIGHT_RANK_PROCESS") == str(os.getpid()) and importlib.util.find_spec("mpi4py"):
        importlib.import_module("rushlight.distributed._job").launched_job()
    sys.path.remove(os.path.dirname(__file__))
    _this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = _this
