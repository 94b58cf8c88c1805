"""Calling users' samplers of inputs, before any task runs.

Many tasks may need one X, and a sampler that ignores its `rng` would give each another. So it is called once, here.
"""

from ..errors import last_line
from ..laws.inputs import as_inputs
from ..progress import progress_of
from ..quantities.problem import Problem
from ..schedule.jobs import Job, inputs_keys
from ..store.writer import Writer
from ..sweep.datasets import table_key


def with_sampled_inputs(problem: Problem, jobs: list[Job], writer: Writer) -> list[Job]:
    """Keep the inputs that these jobs lack, and return the jobs that then have theirs. The others' cells fail."""
    lacking = [(i, key) for i, job in enumerate(jobs) for key in inputs_keys(problem, [job])]
    lacking = [(i, key) for i, key in lacking if not writer.store.keeps(key)]
    failed = set()
    for i, key in progress_of(lacking, "sampling inputs"):
        law, rng = problem.inputs[key.inputs], problem.source(key.inputs, key.d, key.trial).rng("input sampler")
        try:
            X = as_inputs(law.draw(rng, key.m, key.d), law)
        except Exception as error:  # the user's code may raise anything
            failed.add(i)
            for cell in jobs[i].family.cells:
                writer.fail(jobs[i].position(cell), f"in {table_key(key.inputs)}: {last_line(error)}")
        else:
            writer.keep(key, X)
    writer.flush()
    return [job for i, job in enumerate(jobs) if i not in failed]
