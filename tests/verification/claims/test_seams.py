"""A new engine and a new kind of claim, each defined here alone."""

import dataclasses
import types

import numpy as np
import pytest
from cases import Herd, Linear

import meanfield as mf
import verification as v


@dataclasses.dataclass(frozen=True)
class Steps(v.Resolution):
    count: int

    def twins(self):
        return [v.Twin("time_step", Steps(self.count // 2))]

    def finer(self, source):
        return Steps(4 * self.count)

    def __str__(self):
        return f"{self.count} steps"


class Characteristics(v.Engine):
    """Euler's method on the characteristics of a model without noise or interaction, from weighted points."""

    name = "characteristics"

    def refusal(self, run):
        return None if isinstance(run.law, mf.Samples) else "It needs weighted points."

    def first(self, runs, seconds):
        return Steps(32)

    def cost(self, run, resolution):
        return 1e-4 * resolution.count

    def run(self, run, resolution, seed):
        clock, path = np.linspace(0, run.t_end, resolution.count + 1), [run.law.points[:, 0]]
        for t in clock[:-1]:
            path.append(path[-1] + clock[1] * run.model.drift(t, path[-1], None))

        def at(times):
            clouds = np.transpose([np.interp(times, clock, particle) for particle in np.transpose(path)])
            laws = [mf.Samples(cloud, run.law.weights) for cloud in clouds]
            values = {
                name: [mf.monitors.evaluate(f, run.model, law) for law in laws]
                for name, f in run.monitors.items()
            }
            return v.Record({name: np.array([history]) for name, history in values.items()})

        return types.SimpleNamespace(steps=np.linspace(0, run.t_end, 17), at=at)


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (v.DecayRate("variance", equals=2), "supported"),
        (v.DecayRate("variance", equals=2.3), "refuted"),
        (v.Reaches("variance", 0.14), "supported"),
        # The first resolution gives 0.131 and would support this. The engine's own twin prevents that.
        (v.Reaches("variance", 0.133), "refuted"),
    ],
)
def test_existing_claims_use_a_new_engine(claim, expected):
    finding = v.check(claim, Linear(sigma=0), mf.Samples([-1, 1]), t_end=1, engine=Characteristics())
    (evidence,) = finding.evidence
    assert (finding.verdict, evidence.engine) == (expected, "characteristics")
    assert evidence.numbers["time_step_error"] > 0


def test_a_new_engine_can_refuse():
    finding = v.check(
        v.Reaches("variance", 1), Linear(), mf.Gaussian(0, 1), t_end=1, engine=Characteristics()
    )
    assert (finding.verdict, finding.evidence[0].summary) == ("inconclusive", "It needs weighted points.")


@dataclasses.dataclass
class MeansApproach(v.FlowClaim):
    """The means from two starts differ by at most exp(-rate t) times what they did."""

    other: mf.Law
    rate: float

    def experiment(self, setting):
        starts = {"one": setting.law, "other": self.other}
        runs = {
            name: v.Run(setting.model, law, setting.t_end, {"m": mf.monitors.means})
            for name, law in starts.items()
        }

        def statistic(times, histories):
            gap = np.linalg.norm(histories["one"]["m"] - histories["other"]["m"], axis=1, keepdims=True)
            return gap - gap[0] * np.exp(-self.rate * times[:, None])

        return v.Experiment(runs, statistic)

    def read(self, measurement, setting):
        excess = measurement.estimate
        return v.compare_over_time(measurement.times, excess.centred_at(excess.value + 1), excess, "at_most")


@pytest.mark.parametrize(
    ("engine", "source"), [("exact", "grid"), ("grid", "grid"), ("particles", "time_step")]
)
@pytest.mark.parametrize(("rate", "expected"), [(0.9, "supported"), (1.1, "refuted")])
def test_a_claim_about_two_runs_gets_its_error_bars(engine, source, rate, expected):
    finding = v.check(
        MeansApproach(mf.Gaussian(2, 1), rate), Linear(), mf.Gaussian(1, 1), t_end=1, engine=engine
    )
    numbers = finding.evidence[0].numbers
    assert finding.verdict == expected
    assert numbers[f"{source}_error"] > 0
    assert numbers["sampling_error"] < 1e-12  # The two runs share their noise, which cancels.


def test_the_error_bars_of_two_runs_cover_the_truth():
    claim = MeansApproach(mf.Gaussian(1, 4), 0.1)
    numbers = v.check(claim, Herd(), mf.Gaussian(0, 1), t_end=1, engine="particles").evidence[0].numbers
    margin = sum(error for name, error in numbers.items() if name.endswith("_error"))
    assert numbers["sampling_error"] > 0
    assert abs(numbers["measured"] - (2 - np.exp(-0.1 * numbers["t"]))) < margin
