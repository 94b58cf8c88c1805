"""Running a schedule in this process, on Dask's synchronous scheduler."""

from typing import Any

import dask
from dask.task_spec import DataNode

from ..matrix.team import OwnPool
from ..schedule.fit import Schedule
from .graphs import graphs_of
from .messages import Context, Results
from .recorder import Recorder
from .tiled_cells import TiledProgress, run_tiled


def run_in_process(schedule: Schedule, recorder: Recorder) -> None:
    def report(results: Results) -> None:
        recorder.record(results)
        recorder.flush_if_due()

    context = Context(recorder.problem, schedule.budget, report=report)
    try:
        for unit in schedule.units:
            carried: dict[Any, DataNode] = {}
            for graph in graphs_of(recorder.problem, context, unit, recorder.kept(unit.jobs)):
                keys = [*graph.outputs, *graph.carried]
                values = dict(zip(keys, dask.get(graph.tasks | carried, keys), strict=True))
                carried = {key: DataNode(key, values[key]) for key in graph.carried}
                for key, output in graph.outputs.items():
                    if output.jobs:
                        recorder.record(values[key])
                    recorder.advance(output.seconds)
                recorder.flush_if_due()
        for tiled in schedule.tiled:
            progress = TiledProgress(tiled, recorder.advance)
            run_tiled(tiled, OwnPool(tiled.m, tiled.tile_size, progress.note), context, recorder)
            progress.finish()
    finally:
        recorder.writer.flush()
