"""What later packages need of `flows` beyond its public names. These may change in any release."""

from tsnn_lab.flows._distribution import DensityQueries, plain_rows
from tsnn_lab.flows._flow import MARGINAL_ROWS, MAX_MEMBERS
from tsnn_lab.flows._layers import MAX_DIMS
from tsnn_lab.flows._marginals import Domain, Kind, Marginals, Support
from tsnn_lab.flows._scipy_prior import SciPyPrior

__all__ = [
    "MARGINAL_ROWS",
    "MAX_DIMS",
    "MAX_MEMBERS",
    "DensityQueries",
    "Domain",
    "Kind",
    "Marginals",
    "SciPyPrior",
    "Support",
    "plain_rows",
]
