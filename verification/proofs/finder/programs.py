"""From a floating-point solution to an exact one: reduce the face, round, and solve for the rest.

The method is that of Peyrl and Parrilo (Theoret. Comput. Sci. 409, 2008), after facial reduction (Borwein and
Wolkowicz, J. Math. Anal. Appl. 83, 1981).
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat
from scipy import linalg, sparse

from verification.proofs.checker.calculus import average
from verification.proofs.checker.polynomials import Monomial, Polynomial, Rational, total
from verification.proofs.checker.squares import Matrix, Squares, semidefinite_rank
from verification.proofs.finder.semidefinite import Point, Problem, ranges, upper

Column = dict[tuple[int, Monomial], Rational]
"""The part that one unknown has in each coefficient of each goal."""
CLEAR = 1e-8
"""A smaller margin may be the solver's own error."""
HOPELESS = -1e-5
"""On a program with no interior the solver's margin errs by about 1e-6, so only a lower one ends the search."""
MOST_REDUCTIONS = 5


def column_of(goals: Sequence[Polynomial]) -> Column:
    return {(number, key): value for number, goal in enumerate(goals) for key, value in goal.terms.items()}


@dataclasses.dataclass(eq=False)
class Block:
    """One unknown Gram matrix of one goal. `multiplier` is the product of the `facts`."""

    goal: int
    facts: tuple[int, ...]
    multiplier: Polynomial
    basis: Sequence[Polynomial]

    @functools.cached_property
    def columns(self) -> list[Column]:
        weighted = [-self.multiplier * element for element in self.basis]
        return [
            {
                (self.goal, key): value * (1 + (i != j))
                for key, value in average(weighted[i] * self.basis[j]).terms.items()
            }
            for j in range(len(self.basis))
            for i in range(j + 1)
        ]

    def part(self, kept: np.ndarray) -> "Block":
        block = dataclasses.replace(self, basis=list(itertools.compress(self.basis, kept)))
        block.columns = list(itertools.compress(self.columns, np.all(kept[[upper(len(kept))]][0], axis=0)))
        return block

    def spanned_by(self, rows: np.ndarray) -> "Block":
        if len(rows) == len(self.basis):
            return self
        basis = [
            total(element * _simple(x) for element, x in zip(self.basis, row, strict=True)) for row in rows
        ]
        return dataclasses.replace(self, basis=basis)


def _simple(x: float) -> Fraction:
    """A fraction with a small denominator, for a number that is known to a few digits."""
    options = (Fraction(x).limit_denominator(10**digits) for digits in range(7))
    return next(
        (f for f in options if abs(f - x) < max(1e-7, 1e-3 / f.denominator**2)),
        Fraction(round(x * 10**6), 10**6),
    )


class Solution(NamedTuple):
    """Exact values of the unknowns of `program`, which lies on the face where `point` was found."""

    program: "Program"
    point: Point
    units: list[Fraction]
    free: list[Fraction]
    squares: list[tuple[int, Squares]]


@dataclasses.dataclass
class Program:
    """The goals, Σ c_k units_k + Σ f_k free_k with c >= 0 and Σ c = 1, must be the sums of the blocks' squares.

    Attributes:
        units: by the facts whose product each has as its scale.
    """

    units: dict[tuple[int, ...], Column]
    free: list[Column]
    blocks: list[Block]

    @functools.cached_property
    def columns(self) -> list[Column]:
        return [
            *self.units.values(),
            *(column for block in self.blocks for column in block.columns),
            *self.free,
        ]

    @functools.cached_property
    def rows(self) -> dict[tuple[int, Monomial], int]:
        return {
            key: row for row, key in enumerate(dict.fromkeys(itertools.chain(*self.columns)) or [(0, ())])
        }

    @functools.cached_property
    def problem(self) -> Problem:
        values = np.array([value for column in self.columns for value in column.values()], float)
        rows = np.array([self.rows[key] for column in self.columns for key in column], int)
        starts = np.cumsum([0, *map(len, self.columns)])
        matrix = sparse.csc_array((values, rows, starts), (len(self.rows), len(self.columns)))
        sizes: dict[int, float] = {}
        for (goal, _), value in itertools.chain(
            *(column.items() for column in [*self.units.values(), *self.free])
        ):
            sizes[goal] = max(sizes.get(goal, 0), abs(float(value)))
        last = len(self.columns) - len(self.free)
        return Problem(
            matrix[:, :last],
            matrix[:, last:],
            [1] * len(self.units) + [len(block.basis) for block in self.blocks],
            [1.0] * len(self.units) + [sizes.get(block.goal, 1.0) for block in self.blocks],
        )

    def pruned(self) -> "Program | None":
        """Without the elements that must vanish; None if all the units do."""
        program = self
        while program.units and (vanishing := program.problem.vanishing()).any():
            units, *kept = np.split(~vanishing, np.cumsum(program.problem.sizes)[len(program.units) - 1 : -1])
            blocks = [block.part(own) for block, own in zip(program.blocks, kept, strict=True) if own.any()]
            program = Program(dict(itertools.compress(program.units.items(), units)), self.free, blocks)
        return program if program.units else None

    def solve(self, near: Point | None = None) -> Solution | None:
        """`near` is a solution of a similar program, which makes the first attempt more accurate."""
        program: Program | None = self
        for _ in range(MOST_REDUCTIONS):
            if program is None or (point := program.problem.interior(near)).margin < HOPELESS:
                return None
            first = program.problem.interior() if near and point.margin < CLEAR else point
            if point.margin < 100 * CLEAR and first.margin > -np.inf:
                point = max(point, program.problem.interior(point), key=lambda each: each.margin)
            if point.margin > CLEAR and (solution := program._rounded(point)):
                return solution
            program, near = program._reduced(first), None
        return None

    def _reduced(self, point: Point) -> "Program | None":
        scaled = [gram / scale for gram, scale in zip(point.grams, self.problem.scales, strict=True)]
        if point.margin == -np.inf or (spans := ranges(scaled)) is None:
            return None
        units = dict(itertools.compress(self.units.items(), map(len, spans)))
        blocks = [
            b.spanned_by(rows)
            for b, rows in zip(self.blocks, spans[len(self.units) :], strict=True)
            if len(rows)
        ]
        return Program(units, self.free, blocks).pruned()

    def _rounded(self, point: Point) -> Solution | None:
        count = len(self.units)
        x = np.concatenate([*(gram[upper(len(gram))] for gram in point.grams), point.free])
        for entries in self._exact_points(x / x[:count].sum()):
            numeric = self.problem.matrices(np.array(entries[: len(x) - len(self.free)], float))
            if min(entries[:count]) <= 0 or any(
                np.linalg.eigvalsh(Q)[0] < -1e-14 * np.abs(Q).max() for Q in numeric
            ):
                continue
            entries, squares = [entry / sum(entries[:count]) for entry in entries], []
            values = iter(entries[count:])
            for block in self.blocks:
                gram: Matrix = [[Fraction(0)] * len(block.basis) for _ in block.basis]
                for i, j in zip(*upper(len(gram)), strict=True):
                    gram[i][j] = gram[j][i] = next(values)
                if used := [k for k, row in enumerate(gram) if any(row)]:
                    basis, gram = [block.basis[k] for k in used], [[gram[i][j] for j in used] for i in used]
                    squares.append((block.goal, Squares(list(block.facts), basis, gram)))
            if all(semidefinite_rank(term.gram) is not None for _, term in squares):
                return Solution(
                    self,
                    point,
                    entries[:count],
                    list(values),
                    squares,
                )
        return None

    def _exact_points(self, x: np.ndarray) -> Iterator[list[Fraction]]:
        """Roundings of x, from coarse to fine, in which some entries are solved for so that every equation holds."""
        matrix = sparse.hstack([self.problem.cone, self.problem.free]).toarray()
        matrix /= np.abs(matrix).max(axis=1, keepdims=True, initial=1e-300)
        # Entries of Gram matrices are solved for first, so that the functional keeps its round coefficients.
        sizes = [len(self.units), len(x) - len(self.units) - len(self.free), len(self.free)]
        _, triangle, order = linalg.qr(
            matrix * np.repeat([1e-5, 1, 1e-3], sizes), mode="economic", pivoting=True
        )
        pivots = order[: np.sum(np.abs(np.diag(triangle)) > 1e-12)].tolist()
        for denominator in (1, 12, 100, 10**3, 10**4, 10**6, 10**8, 10**10, 10**13, 10**16):
            entries = [Fraction(round(value * denominator), denominator) for value in x.tolist()]
            # The last column is what the rounded entries leave of each equation.
            system = fmpq_mat(len(self.rows), len(pivots) + 1)
            residual: Column = {}
            for column, entry in zip(self.columns, entries, strict=True):
                for key, value in column.items() if entry else ():
                    residual[key] = residual.get(key, 0) - value * entry
            for place, column in enumerate([*(self.columns[pivot] for pivot in pivots), residual]):
                for key, value in column.items():
                    system[self.rows[key], place] = fmpq(value.numerator, value.denominator)
            echelon, rank = system.rref()
            if rank == len(pivots) and all(echelon[k, k] == 1 for k in range(rank)):
                for place, pivot in enumerate(pivots):
                    entries[pivot] += Fraction(int(echelon[place, rank].p), int(echelon[place, rank].q))
                yield entries
