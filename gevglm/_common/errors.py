"""The errors that gevglm raises about data."""


class GevglmWarning(UserWarning):
    """Something about the data or the fit that could change how its numbers are read."""

    __module__ = "gevglm"


class DataError(ValueError):
    """The data cannot be fitted as given. The message names the cause and the remedy."""


class SeparationError(DataError):
    """The covariates predict the outcome perfectly, so no finite estimate exists."""


# Tracebacks then show the names that users import.
DataError.__module__ = SeparationError.__module__ = "gevglm"
