"""Linear-quadratic mean-field social control, learned from data."""

from particles.social.experiments import explore, learn
from particles.social.learned import History, Learned
from particles.social.learner import Learner
from particles.social.plant import EXAMPLE_BEHAVIOUR, Behaviour, Record, record, stream
from particles.social.plots import plot_iterates, plot_states

__all__ = [
    "EXAMPLE_BEHAVIOUR",
    "Behaviour",
    "History",
    "Learned",
    "Learner",
    "Record",
    "explore",
    "learn",
    "plot_iterates",
    "plot_states",
    "record",
    "stream",
]
