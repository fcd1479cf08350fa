"""Results of Lyu and Chen, "Consensus Based Stochastic Optimal Control" (ICML 2025), to compare with.

Tables are as printed. The other numbers come from the results saved in the authors' repository (commit
bc30c7e), each from one seed.
"""

import numpy as np

Curves = dict[str, tuple[float, ...]]

LQG_DIMS = (1, 2, 4, 8, 16)
#: Figure 1: the value at the origin minus the exact one, for each of `LQG_DIMS`. The CBO policies were scored
#: on 999 steps with a sampling error of 0.002 to 0.007. Deep BSDE gives a fitted value on 20 steps.
LQG_ERRORS: dict[str, Curves] = {
    "convex": {
        "Adam-CBO": (0.0007, 0.0012, 0.0018, 0.0057, 0.0093),
        "M-CBO": (0.0024, 0.0154, 0.0279, 0.1129, 0.0806),
        "Deep BSDE": (0.0322, 0.0163, 0.0212, 0.0171, 0.0219),
    },
    "double_well": {
        "Adam-CBO": (0.0168, 0.0318, 0.0418, 0.0439, 0.0526),
        "Deep BSDE": (0.0528, 0.0676, 0.1971, 0.2828, 0.1298),
    },
}
RING_PATHS = (64, 128, 256, 512, 1024, 2048)
#: Figure 4: the same error for "ring5" in four dimensions, for each of `RING_PATHS` training paths.
RING_ERRORS: Curves = {
    "Adam-CBO": (0.2652, 0.1113, 0.1041, 0.0894, 0.0754, 0.0691),
    "Deep BSDE": (0.2622, 0.2332, 0.1964, 0.1859, 0.1452, 0.1497),
}
#: The mean cost of their agents, by dimension and by the number of robots.
GINZBURG_LANDAU_COSTS = {2: 4.9014, 4: 5.3925, 8: 4.4703, 16: 3.7995, 32: 3.1704}
ROBOT_COSTS = {2: 0.546, 4: 3.067, 50: 7.472}
RETURNS = {"Pendulum-v1": -139.6, "CartPole-v1": 500.0}

#: Table 4: seconds for 100,000 steps, which are environment steps except for Adam-CBO's iterations.
TRAINING_SECONDS = {
    "Pendulum-v1": {
        "DDPG": 288.83,
        "PPO": 145.19,
        "SAC": 355.01,
        "TD3": 291.26,
        "TQC": 576.35,
        "CrossQ": 708.73,
        "Adam-CBO": 1124.88,
    },
    "CartPole-v1": {"PPO": 150.58, "DQN": 186.13, "Adam-CBO": 3444},
}

TABLE_BANKS = (50, 100, 200, 400)
TABLE_LABELS = np.arange(10) / 10
#: Tables 1 to 3, transposed: a row for each of `TABLE_BANKS`, then the column headed EXACT.
TABLES = {
    1: np.array(
        [
            [0.607, 0.553, 0.498, 0.442, 0.384, 0.323, 0.258, 0.187, 0.106, 0.010],
            [0.614, 0.559, 0.504, 0.447, 0.388, 0.326, 0.260, 0.188, 0.107, 0.010],
            [0.618, 0.563, 0.507, 0.450, 0.391, 0.329, 0.262, 0.190, 0.108, 0.010],
            [0.619, 0.564, 0.508, 0.451, 0.391, 0.329, 0.263, 0.190, 0.108, 0.010],
            [0.616, 0.561, 0.506, 0.449, 0.390, 0.329, 0.262, 0.190, 0.108, 0.010],
        ]
    ),
    2: np.array(
        [
            [0.621, 0.567, 0.513, 0.457, 0.399, 0.339, 0.276, 0.207, 0.129, 0.039],
            [0.628, 0.574, 0.518, 0.462, 0.404, 0.343, 0.279, 0.209, 0.131, 0.040],
            [0.633, 0.578, 0.522, 0.465, 0.407, 0.346, 0.281, 0.211, 0.132, 0.040],
            [0.634, 0.579, 0.523, 0.466, 0.408, 0.346, 0.281, 0.211, 0.132, 0.040],
            [0.630, 0.576, 0.521, 0.465, 0.407, 0.346, 0.281, 0.211, 0.132, 0.040],
        ]
    ),
    3: np.array(
        [
            [0.633, 0.579, 0.524, 0.469, 0.412, 0.353, 0.290, 0.223, 0.148, 0.063],
            [0.640, 0.586, 0.531, 0.475, 0.417, 0.357, 0.294, 0.226, 0.151, 0.064],
            [0.645, 0.590, 0.535, 0.478, 0.421, 0.360, 0.297, 0.228, 0.152, 0.064],
            [0.646, 0.591, 0.536, 0.47, 0.421, 0.361, 0.297, 0.228, 0.152, 0.065],
            [0.642, 0.588, 0.534, 0.478, 0.420, 0.360, 0.297, 0.228, 0.152, 0.065],
        ]
    ),
}
