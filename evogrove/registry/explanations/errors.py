"""The errors that say why a model cannot be explained."""

from evogrove.components.base.errors import InputError


class ObstacleError(InputError):
    """A model cannot be explained. Its version's status tag is then set to `status`."""

    status: str


class NotTabularError(ObstacleError):
    """The model does not make one prediction for each row of a table."""

    status = "skipped"


class NeedsDataError(ObstacleError):
    """Something must be set before the model can be explained; the message says what."""

    status = "needs_data"


class ClassScoresError(NeedsDataError):
    """The model gives several numbers a row, which may or may not be the scores of classes."""
