"""Imported once by the process that local workers are forked from, so that each starts warm."""

import distributed.nanny  # noqa: F401

from ..numerics import cpu  # noqa: F401
from . import tasks  # noqa: F401
