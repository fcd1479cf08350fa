"""Time stepping of the discretised Fokker-Planck equation."""
