"""The base class of fitted modules that are saved as JSON and tensors, without pickle."""

from typing import Any

from torch import Tensor, nn


class StoredModule(nn.Module):
    """A fitted module whose constructor's arguments are its whole state.

    A tensor argument is saved as the buffer of the same name, and any other by :meth:`get_config`.
    The parameter names are thus part of the model format: renaming one needs a migration.
    """

    def register_tensors(self, **tensors: Tensor) -> None:
        """Register a copy of each tensor as a buffer, as safetensors rejects shared memory."""
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.detach().clone())

    def get_config(self) -> dict[str, Any]:
        """Return the other arguments: JSON values, stored modules, or lists of either."""
        return {}
