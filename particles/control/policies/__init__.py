"""Feedback policies a = policy(t, x), and their files."""
