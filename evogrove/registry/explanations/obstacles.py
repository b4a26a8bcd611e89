"""Why a model cannot be explained. `status` is what its version's tag then says."""

from evogrove.components.base.errors import InputError


class ObstacleError(InputError):
    status: str


class NotTabularError(ObstacleError):
    """The model does not map a table's rows to one answer each."""

    status = "skipped"


class NeedsDataError(ObstacleError):
    """Something must be set before the model can be explained; the message says what."""

    status = "needs_data"
