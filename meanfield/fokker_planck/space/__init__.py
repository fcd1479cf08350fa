"""The discretisation in space: cells, fluxes and quadrature."""
