"""Select the sounds of the commands that take PATH, ``--db`` or both."""

from collections.abc import Sequence

import omnipulse as op
from omnipulse.cli import options
from omnipulse.errors import InputError
lazy from omnipulse.similarity.embeddings import EmbeddingSource
lazy from omnipulse.similarity.sounds import expand_sounds


def read_sounds(
    paths: Sequence[str], dbs: tuple[str, ...], settings: op.Settings | None
) -> tuple[EmbeddingSource, op.Settings | None]:
    """Return the files in `paths` with `settings`, or stored embeddings with their own settings.

    With ``--db``, `paths` selects among the tracks. Without `paths`, all tracks are loaded.
    """
    if paths and not options.is_given("dbs"):
        return expand_sounds(paths), settings
    with options.open_catalogue(dbs, settings) as catalogue:
        embeddings = catalogue.load_embeddings(directories=paths or None)
    if not embeddings:
        raise InputError(f"{', '.join(dbs)}: the catalogue is empty")
    return embeddings, embeddings.settings
