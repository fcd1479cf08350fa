"""Finite volumes for the Fokker-Planck equation of any model.

Everything is in cell units: an axis is measured in cell widths from the middle of the window, and the
unknowns are the probabilities of the cells.
"""
