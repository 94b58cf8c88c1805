"""Running and planning sweeps with the choices that `gramsweep.run` makes for itself."""

from gramsweep.api.run import dataset_of, load_sweep
from gramsweep.clusters.resources import Resources
from gramsweep.schedule.fit import plan_and_fit
from gramsweep.sweep.study import resolve

PLACEMENTS = "auto", "split", "tiles"


def run(sweep, store=None, client=None, *, placement="auto", workers=None, device="cpu", **settings):
    """In this process, unless given a client or workers. `placement` sends small cells the way of large ones."""
    resources = Resources(workers, client=client, in_process=not (client or workers), placement=placement)
    return dataset_of(load_sweep(sweep, store, settings), resources, device, store)


def planned(sweep, workers=None, memory=None, device="cpu", old=None):
    """The plan and the schedule of a sweep."""
    return plan_and_fit(resolve(load_sweep(sweep, None, {}), device), old, Resources(workers, memory).capacity)
