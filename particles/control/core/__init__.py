"""What a control problem is, and what a policy costs on it."""
