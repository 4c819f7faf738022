# The public names. Editors and type checkers read this, and `__init__.py` imports each on first use.
from . import notebook as notebook
from . import plots as plots
from .api import compare as compare
from .api import import_runs as import_runs
from .api import load as load
from .api import runs as runs
from .bisection.bisecting import bisect as bisect
from .comparison.comparing import Comparison as Comparison
from .comparison.side_by_side import SideBySide as SideBySide
from .diagnosis.explaining import explain as explain
from .diagnosis.shrinking import shrink as shrink
from .errors import PerfkitError as PerfkitError
from .formats.writing import export as export
from .formats.writing import write as write
from .measuring.cache import cache as cache
from .measuring.confirming import confirm as confirm
from .measuring.demo import demo as demo
from .measuring.executing import merge as merge
from .measuring.measure import ab as ab
from .measuring.measure import cases as cases
from .measuring.measure import run as run
from .measuring.measure import workloads as workloads
from .nights.job import nightly as nightly
from .nights.ledger_file import accept as accept
from .nights.ledger_file import ledger as ledger
from .notebook.magic import load_ipython_extension as load_ipython_extension
from .records import Run as Run
from .reporting.styling import style as style
from .reports import report as report
from .trends.finding_steps import find_steps as find_steps
from .trends.history import History as History
from .trends.tracking import history as history
from .trends.tracking import history_report as history_report
from .trends.tracking import mark_bad as mark_bad
from .workspace import init as init

__version__: str
