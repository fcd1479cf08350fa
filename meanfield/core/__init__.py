"""What a model is: its equation, its state space, and the laws that it acts on."""
