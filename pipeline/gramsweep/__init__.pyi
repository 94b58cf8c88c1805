from .api.analyze import analyze as analyze
from .api.arrays import gram as gram
from .api.arrays import gram_limit as gram_limit
from .api.arrays import l2_discrepancy as l2_discrepancy
from .api.arrays import mercer_spectrum as mercer_spectrum
from .api.draw import draw as draw
from .api.networks import empirical_ntk as empirical_ntk
from .api.plan import plan as plan
from .api.run import run as run
from .errors import InputError as InputError
from .report.api import figure as figure
from .report.api import figures as figures
from .report.page import write_report as write_report
from .report.plotting import plot as plot

__version__: str
