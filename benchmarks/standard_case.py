"""The M-CBO problem on which the engines are timed: D = 1, up to T = 1."""

import meanfield as mf

BETA, SIGMA, TARGET = 2.0, 0.5, 1.0
MODEL = mf.MomentumCBO(mf.Quadratic(TARGET), beta=BETA, m=1, gamma1=1, gamma2=1, sigma=SIGMA)
LAW = mf.Gaussian([-1, 0], 0.25)
