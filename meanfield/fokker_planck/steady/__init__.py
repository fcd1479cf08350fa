"""Steady states of the discretised Fokker-Planck equation, their spectra and their continuation."""
