"""The errors that bad input raises. Each message names the cause and the remedy."""


class MeshcutError(ValueError):
    """The base of every error that meshcut raises for bad input."""


class ArgumentError(MeshcutError):
    """An argument is outside what the function accepts."""


class ModelError(MeshcutError):
    """The model is not a binary pairwise model with positive total weight."""


class FrustratedError(ModelError):
    """A minimum cut was asked of a model that no flips make attractive."""


class FormatError(MeshcutError):
    """A file cannot be read or written."""


class LimitError(MeshcutError):
    """The work would pass a limit on size or memory."""
