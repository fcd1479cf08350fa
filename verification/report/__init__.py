"""Findings in words, plots and pages."""
