"""Importing torch and other large packages with less start-up and shutdown time."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_JIT_MODULE = "torch.jit._script"


@contextmanager
def speed_up_imports() -> Iterator[None]:
    """Pause the garbage collector during the block, and then freeze all existing objects.

    Otherwise it scans torch's modules for about a second at start-up, and again at exit.
    """
    # PyG's import calls `torch.jit.script`, whose warning no user can act on. Workers inherit this.
    warnings.filterwarnings("ignore", category=FutureWarning, module=_JIT_MODULE)
    os.environ.setdefault("PYTHONWARNINGS", f"ignore::FutureWarning:{_JIT_MODULE}")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@atexit.register
def _unfreeze_for_finalizers() -> None:
    """Let the interpreter finalize the frozen objects, if some loaded code depends on that.

    Triton prints objects that are never finalized as leaks. GraphGym loads third-party plugins,
    which may leave a file open with unwritten data.
    """
    if "triton" in sys.modules or "torch_geometric.graphgym" in sys.modules:
        gc.unfreeze()
