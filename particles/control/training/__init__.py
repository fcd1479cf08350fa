"""The search for a policy by a swarm of agents."""
