"""Front ends for recordings: from a stream of readings to windows of features, in integers."""

from typing import TypeAlias

from fixedbp.frontends.signals.mel import Mel
from fixedbp.frontends.signals.micro import Micro
from fixedbp.frontends.signals.raw import Raw
from fixedbp.frontends.signals.spectra import LogMel, Spectrum
from fixedbp.frontends.signals.trend import Trend

Signal: TypeAlias = Raw | Spectrum | Trend | LogMel | Micro | Mel
