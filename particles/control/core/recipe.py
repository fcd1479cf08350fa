"""The settings of one training run."""

import dataclasses
import functools

from meanfield.runtime.arguments import finite_array, one_of, whole_number


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of `train`. Budgets are counts, never seconds, so that a seed reproduces a result.

    Attributes:
        policy: the name of the policy class.
        width: its hidden units; for "tracking", its knots in time.
        agents: the size of the swarm.
        paths: how many paths estimate a cost. All agents share them, and each iteration draws new ones.
        steps: the time steps of a training path; None for the problem's own.
        iterations: the moves of the swarm.
        starts: how many swarms try the first eighth of the iterations; only the best one goes on.
        sigma: the agents' noise, in those `units`, at the first and the last iteration; it falls geometrically.
        ess: the effective share of agents in the Gibbs weights, which sets beta, at the first and the last
            iteration. Near 1 the consensus takes short steps and averages over much noise.
        units: "measured" to train in the problem's natural units, which are found first. "given" takes the
            problem's own, in which actions must be of order 1, and only scales large observations down.
    """

    policy: str = "mlp"
    width: int = 8
    agents: int = 32
    paths: int = 64
    steps: int | None = None
    iterations: int = 3000
    starts: int = 1
    sigma: tuple[float, float] = (0.1, 0.01)
    ess: tuple[float, float] = (0.8, 0.99)
    units: str = "measured"

    @property
    def trial(self) -> int:
        """The iterations that every start gets."""
        return self.iterations // 8

    @property
    def total_iterations(self) -> int:
        """With those of the starts that are dropped."""
        return self.iterations + (self.starts - 1) * self.trial

    @property
    def validation_paths(self) -> int:
        """As many as the whole swarm simulates in one iteration, up to 4,096."""
        return min(self.agents * self.paths, 4096)

    def pilot(self) -> "Recipe | None":
        """A short run with long moves, to measure the units under; None if the budget is too small for one."""
        iterations = min(self.iterations // 20, 150)
        if iterations < 10:
            return None
        return self.replace(iterations=iterations, starts=1, sigma=(0.3, 0.1), ess=(0.7, 0.9))

    def replace(self, **settings: object) -> "Recipe":
        """A checked copy with other settings. One number for `sigma` or `ess` holds throughout."""
        values = dataclasses.asdict(self)
        if unknown := settings.keys() - values.keys():
            raise TypeError(f"Unknown setting {min(unknown)!r}; the settings are {', '.join(values)}.")
        values |= {name: value for name, value in settings.items() if value is not None}
        for name, least in {
            "width": 1,
            "agents": 4,
            "paths": 1,
            "steps": 1,
            "iterations": 1,
            "starts": 1,
        }.items():
            if values[name] is not None:
                values[name] = whole_number(name, values[name], at_least=least)
        values["sigma"] = _first_and_last("sigma", values["sigma"], float("inf"))
        values["ess"] = _first_and_last("ess", values["ess"], 1)
        one_of("units", values["units"], ("measured", "given"))
        return Recipe(**values)


#: For a problem whose units are fixed, and whose settings were tuned in them.
recipe_in_given_units = functools.partial(Recipe, units="given")


def _first_and_last(name: str, value: object, limit: float) -> tuple[float, float]:
    pair = finite_array(name, value).ravel()
    if len(pair) not in (1, 2) or pair.min() <= 0 or pair.max() >= limit:
        raise ValueError(f"{name} must be one or two numbers strictly between 0 and {limit}; got {value!r}.")
    return float(pair[0]), float(pair[-1])
