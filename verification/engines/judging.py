"""Choosing an engine for a claim, refining it until the verdict is clear, and confirming a refutation."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from meanfield.core.measure import NoDensity
from meanfield.runtime.errors import NoExactFlow, NumericalError
from verification.core.claim import Setting
from verification.core.experiment import Engine, Experiment, Measurement
from verification.core.finding import Verdict
from verification.core.readings import Reading, Unread
from verification.engines.trial import Trial

MOST_REQUESTS = 24
"""How often a claim may ask for other times or another horizon."""
SECOND_BUDGET = 1 / 8
"""Of the engine that confirms a refutation, as a share of the first one's."""
CANNOT_RUN = (NumericalError, NoDensity, NoExactFlow)


class Question(Protocol):
    """What an engine needs of a claim."""

    def experiment(self, setting: Setting) -> Experiment: ...

    def read(self, measurement: Measurement, setting: Setting) -> Reading: ...


class Outcome(NamedTuple):
    engine: str
    reading: Reading


def on_each(question: Question, setting: Setting, engines: Iterable[Engine]) -> list[Outcome]:
    """Every engine's reading. Support is withdrawn if another engine's violation could hide in its error bars."""
    outcomes = [Outcome(engine.name, _judge(question, setting, engine)) for engine in engines]
    refutations = [reading for _, reading in outcomes if reading.verdict == Verdict.REFUTED]

    def weighed(reading: Reading) -> Reading:
        if (
            reading.verdict == Verdict.SUPPORTED
            and refutations
            and not any(map(reading.contradicts, refutations))
        ):
            return dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE)
        return reading

    return [Outcome(name, weighed(reading)) for name, reading in outcomes]


def on_first_that_decides(question: Question, setting: Setting, engines: Sequence[Engine]) -> list[Outcome]:
    """The reading of the first engine that decides, or each one's reason why it does not."""
    outcomes = []
    for rank, engine in enumerate(engines):
        outcomes.append(outcome := Outcome(engine.name, reading := _judge(question, setting, engine)))
        if reading.verdict == Verdict.REFUTED and setting.confirm:
            return _with_second_opinion(question, setting, outcome, engines[rank + 1 :])
        if reading.verdict != Verdict.INCONCLUSIVE or reading.is_final:
            return [outcome]
    return sorted(outcomes, key=lambda outcome: isinstance(outcome.reading, Unread))


def _with_second_opinion(
    question: Question, setting: Setting, first: Outcome, engines: Sequence[Engine]
) -> list[Outcome]:
    """One coarse run of the next engine, and its error bars only if that run seems to contradict the first."""
    for engine in engines:
        with contextlib.suppress(*CANNOT_RUN):
            trial = _trial(question, setting, engine, is_second=True)
            second = question.read(trial.glance(), setting)
            if second.verdict == Verdict.SUPPORTED and second.excess < first.reading.excess:
                second = _read(question, setting, trial)
                if second.contradicts(first.reading):
                    return [first, Outcome(engine.name, second)]
            # A coarse run has a bias of its own, which must not pass for the same violation.
            agrees = second.verdict == Verdict.REFUTED and second.excess < 3 * first.reading.excess
            return [
                first._replace(
                    reading=dataclasses.replace(first.reading, second_engine=(engine.name, agrees))
                )
            ]
    return [first]


def _judge(question: Question, setting: Setting, engine: Engine) -> Reading:
    try:
        reading = _refine(question, setting, trial := _trial(question, setting, engine))
        if reading.verdict == Verdict.REFUTED and setting.confirm:
            reading = _refine(question, setting, trial.afresh(), is_repeat=True)
        return reading
    except CANNOT_RUN as error:
        return Unread.because(str(error))


def _experiment(question: Question, setting: Setting) -> Experiment:
    return question.experiment(setting).of_system(setting.n, setting.dt)


def _trial(question: Question, setting: Setting, engine: Engine, is_second: bool = False) -> Trial:
    experiment = _experiment(question, setting)
    if refusal := next(filter(None, map(engine.refusal, experiment.runs.values())), None):
        raise NumericalError(refusal)
    return Trial(
        engine, experiment, setting.seed, setting.budget * (SECOND_BUDGET if is_second else 1), is_second
    )


def _refine(question: Question, setting: Setting, trial: Trial, is_repeat: bool = False) -> Reading:
    """Measure and read, until the verdict is clear or the budget ends."""
    reading, requests = _read(question, setting, trial), iter(range(MOST_REQUESTS))

    if is_repeat and reading.verdict == Verdict.REFUTED and not trial.is_free:
        return reading

    def is_granted() -> bool:
        """Whether the trial now has the horizon, the step or the times that the reading asks for."""
        if reading.wanted_horizon is not None:
            with contextlib.suppress(NumericalError):
                if trial.restate(_experiment(question, setting._replace(t_end=reading.wanted_horizon))):
                    return True
        if reading.wanted_finer is not None:
            return trial.refine({reading.wanted_finer: 1})
        return (reading.verdict != Verdict.REFUTED or trial.is_free) and trial.add_times(reading.wanted_times)

    def is_refined() -> bool:
        if reading.verdict == Verdict.SUPPORTED:
            return reading.excess > trial.engine.precision and trial.refine(reading.gap.errors)
        # The time for which N particles follow their limit grows only like log N.
        is_hopeless = (
            reading.doubt is not None and reading.doubt[0] < setting.t_end / 2 and reading.excess >= 1
        )
        return (
            reading.verdict == Verdict.INCONCLUSIVE and not is_hopeless and trial.refine(reading.gap.errors)
        )

    # If a finer or a longer run fails, the last reading stands, with the error bars that it has.
    last_sound = copy.copy(trial)
    try:
        while (next(requests, None) is not None and is_granted()) or is_refined():
            reading, last_sound = _read(question, setting, trial), copy.copy(trial)
    except NumericalError:
        trial.return_to(last_sound)
    return reading


def _read(question: Question, setting: Setting, trial: Trial) -> Reading:
    reading = question.read(measurement := trial.measure(), setting)
    if (doubt := measurement.doubt) is None:
        return reading
    return dataclasses.replace(reading, doubt=(measurement.times[doubt.index], doubt.cause))
