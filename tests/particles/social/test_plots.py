import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from meanfield.social import paper_example
from particles.social import EXAMPLE_BEHAVIOUR, explore, plot_iterates, plot_states, record

EXAMPLE = paper_example()
RUN = {"t_end": 20, "dt": 0.02, "seed": 0}


def test_iterates_are_drawn_entry_by_entry_beside_the_exact_values():
    history = explore(EXAMPLE, EXAMPLE_BEHAVIOUR, **RUN, method="value-iteration").history()
    ax, exact = Figure().subplots(), EXAMPLE.solve()
    assert plot_iterates(history, "Pi", exact=exact, ax=ax) is ax
    assert_array_equal(ax.lines[2].get_ydata(), history.Pi[:, 0, 1])
    assert ax.lines[3].get_ydata()[0] == exact.Pi[0, 1]
    assert len(plot_iterates([history, history], ax=Figure().subplots()).lines) == 6


def test_states_are_drawn_for_ten_agents_and_the_mean_of_all():
    data = record(EXAMPLE.replace(n_agents=30), EXAMPLE_BEHAVIOUR, **RUN)
    ax = plot_states(data, 1, ax=Figure().subplots())
    assert len(ax.lines) == 11
    assert_array_equal(ax.lines[3].get_ydata(), data.states[:, 3, 1])
    assert_array_equal(ax.lines[-1].get_ydata(), data.states[..., 1].mean(axis=1))
    with pytest.raises(ValueError, match="component must be less than 2"):
        plot_states(data, 2, ax=ax)
