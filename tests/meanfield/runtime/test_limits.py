"""What happens at the edge of the machine: sizes that cannot fit, memory, and Ctrl-C."""

import select
import signal
import subprocess
import sys

import pytest

PREAMBLE = """
import resource, signal, sys, time
import meanfield as mf, particles, verification
from particles import control, social
model, law = mf.MomentumCBO(mf.Quadratic(), beta=1, m=1, gamma1=1, gamma2=1, sigma=1), mf.Gaussian([0, 0], 1)
run = {"t_end": 1, "dt": 0.1, "seed": 0}
"""
TOO_LARGE = [
    "particles.simulate(model, law, n=1e12, **run)",
    "particles.simulate(model, law, n=5e7, **run)",  # It would fit the machine, but not the cap.
    "particles.simulate(model, law, n=10, replicas=1e9, **run)",
    "particles.couple(model, law, n=10, reference=1e9, **run)",
    "mf.solve(model, law, t_end=1, cells=1e5)",
    "mf.solve(model, mf.Gaussian([0] * 6, 1), t_end=1, cells=64)",
    "mf.steady_state(mf.Kuramoto(1), mf.Gaussian(0, 1), cells=1e5)",
    "particles.minimize(sum, [0] * 10, agents=1e9, max_evals=1e12)",
    "control.train(control.LQG(2), seed=0, agents=1e9)",
    "control.train(control.LQG(2), seed=0, paths=1e9)",
    "social.record(mf.social.paper_example().replace(n_agents=1e9), social.EXAMPLE_BEHAVIOUR, **run)",
    "verification.wasserstein([[0, 0]] * 20_000, [[1, 1]] * 20_000)",
]
REFUSALS = """
import jax; jax.numpy.zeros(1).block_until_ready()
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, -1))
for call in sys.argv[1:]:
    began = time.process_time()
    try:
        eval(call)
    except ValueError as error:
        print(time.process_time() - began, error)
"""


def output_of(program, *arguments):
    command = [sys.executable, "-c", PREAMBLE + program, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_sizes_that_cannot_fit_are_refused_at_once_under_a_memory_cap():
    for call, line in zip(TOO_LARGE, output_of(REFUSALS, *TOO_LARGE).splitlines(), strict=True):
        seconds, message = line.split(" ", 1)
        assert "GB" in message or "at most" in message, call
        assert float(seconds) < 1, call


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_pairs_among_20_000_particles_fit_in_500_mb():
    program = "particles.simulate(mf.CuckerSmale(), law, n=20_000, t_end=0.1, dt=0.1, seed=0, times=[])\n"
    status = output_of(program + "print(open('/proc/self/status').read())")
    assert 1024 * int(status.partition("VmHWM:")[2].split()[0]) < 500e6


ENDLESS = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits an ignored one.
calls = {
    "simulate": lambda size: particles.simulate(model, law, n=1000, t_end=size / 100, dt=0.01, seed=0),
    "solve": lambda size: mf.solve(mf.Kuramoto(2), mf.Gaussian(0, 1), t_end=size, cells=64),
    "minimize": lambda size: particles.minimize(
        mf.Rastrigin(), [1] * 20, method=particles.optimize.MCBO(agents=50, sigma=1, beta=1), max_evals=99 * size
    ),
    "train": lambda size: control.train(control.LQG(), seed=0, iterations=size, steps=4),
}
for name, call in calls.items():
    call(2)
    print(name, flush=True)
    try:
        assert call(10**8).interrupted
    except KeyboardInterrupt:
        pass
    print("stopped", flush=True)
"""


def test_ctrl_c_stops_every_long_loop_within_two_seconds():
    with subprocess.Popen(
        [sys.executable, "-c", PREAMBLE + ENDLESS], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            for name in ("simulate", "solve", "minimize", "train"):
                assert child.stdout.readline().strip() == name
                with pytest.raises(subprocess.TimeoutExpired):
                    child.wait(1.5)
                child.send_signal(signal.SIGINT)
                assert select.select([child.stdout], [], [], 2)[0], name
                assert child.stdout.readline() == "stopped\n"
        finally:
            child.kill()
