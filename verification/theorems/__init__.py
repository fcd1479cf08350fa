"""The catalogue: one file of claims a topic, each exporting `CLAIMS`."""

TOPICS = {
    "mcbo_existence": "mcbo/",
    "mcbo_limit": "mcbo/",
    "mcbo_energy": "mcbo/",
    "mcbo_laplace": "mcbo/",
    "mcbo_decay": "mcbo/",
    "mcbo_algorithm": "mcbo/",
    "algorithm2": "mcbo/",
    "social_lq": "social-lq/",
    "social_lq_offline": "social-lq/",
    "social_lq_online": "social-lq/",
    "control": "control/",
    "classical_consensus": "classical/",
    "classical_transitions": "classical/",
    "classical_flows": "classical/",
}
"""Each module, in the order of the report, with the prefix of its ids."""
