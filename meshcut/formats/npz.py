"""meshcut's own compact format, which keeps everything a model has."""

import numpy as np

from meshcut.arrays import finite_floats
from meshcut.formats import archive
from meshcut.formats.atomic import PathLike
from meshcut.formats.labels import labels_from_json, labels_to_json
from meshcut.formats.streams import Options, Source
from meshcut.model.core import Model
from meshcut.model.validation import checked_labels

_FORMAT = "meshcut-model"
_VERSION = 2  # version 1 has no hard constraints
_COUNTED = dict.fromkeys(("theta", "observed"), "variables")
_COUNTED |= dict.fromkeys(("edges", "weights", "forbidden"), "edges")


def read(source: Source) -> Model:
    record = archive.read_archive(source, _FORMAT, _VERSION, _COUNTED)
    with archive.reporting_damage(source):
        labels = None if record["labels"] is None else labels_from_json(record["labels"])
        theta = finite_floats(record["theta"], "theta")
        model = Model(theta, record["edges"], record["weights"], record["offset"], labels)
        observed, shape = record["observed"], tuple(record["shape"])
        if observed.shape != model.theta.shape or not np.isin(observed, (-1, 0, 1)).all():
            raise ValueError("its evidence is not one of -1, 0 and 1 for each variable")
        if model.theta.reshape(shape).shape != shape:
            raise ValueError("its shape is not valid")
        forbidden = record["forbidden"] if record["version"] > 1 else model.forbidden
        if forbidden.shape != model.forbidden.shape or not np.isin(forbidden, (0, 1)).all():
            raise ValueError("its constraints are not a table of 0 and 1 for each edge")
        return model._with(observed=observed, shape=shape, forbidden=forbidden.astype(np.bool_))


def write(model: Model, path: PathLike, options: Options) -> None:
    labels = None
    if model.labels != range(len(model.theta)):
        labels = labels_to_json(model.labels)
        if tuple(checked_labels(labels_from_json(labels), len(labels))) != tuple(model.labels):
            kept = "numbers, text, bytes, tuples and frozensets"
            options.warn(f"labels other than {kept} are written as text")
    fields = {"offset": model.offset, "shape": model.shape, "labels": labels}
    arrays = {name: getattr(model, name) for name in _COUNTED}
    arrays["edges"] = model.edges.astype(np.min_scalar_type(len(model.theta)))
    arrays["forbidden"] = model.forbidden.view(np.uint8)
    archive.write_archive(path, {"format": _FORMAT, "version": _VERSION, **fields}, arrays)
