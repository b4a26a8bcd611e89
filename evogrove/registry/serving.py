"""Serves ensembles of format 1, which import `ServedModel` from an installed evogrove by name."""

from evogrove.components.ensembles.storage import Files
from evogrove.registry.packaging.model_files import Model
from evogrove.registry.packaging.pyfunc import Pyfunc
from evogrove.registry.packaging.storage import from_files_of_any_format


class ServedModel(Pyfunc):
    """A pyfunc that reads every format. Stored models and pickles name it, so it cannot move."""

    @staticmethod
    def read(files: Files) -> Model:
        return from_files_of_any_format(files)
