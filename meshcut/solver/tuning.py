"""The numbers that steer a solve. They decide how long it takes, and never whether a bound holds.

A *load* measures work: one for each variable and one for each edge. The values were chosen on the
benchmark's families and their neighbours. Tests pass others, to reach rare paths on small models.
"""

import math
from typing import NamedTuple

from meshcut.energy.problem import Problem


class Rule(NamedTuple):
    """A multiple of something measured on the model, kept within a range."""

    factor: float
    least: float
    most: float

    def of(self, measured: float) -> float:
        return float(min(max(self.factor * measured, self.least), self.most))


class Refining(NamedTuple):
    """How a mesh search makes its meshes."""

    first_cell: float  # in angle
    shrink: float  # how much narrower a split makes the cell at an optimum
    gap_share: float  # the cells that are not split may lose this share of the gap,
    target_share: float  # or this one of the target


class Tuning(NamedTuple):
    """Every heuristic choice, in the order in which `pipeline.py` meets them."""

    # Belief propagation, for the envelope and for points.
    precision_factor: float = 0.003  # see `precision`
    polishing_sweeps: int = 100
    frustrated_sweeps: int = 20  # in place of those, since such messages seldom settle later
    rival_distance: float = 0.1  # two optima are rivals if some marginal differs by this much
    rival_nats: float = 4.0  # the result's message names a rival that is this close

    # Detaching.
    detach_share: float = 0.1  # of ε, which all the settled variables together may cost
    rough_cost: float = 0.1  # in nats, which one variable may cost while the gap is still wide

    # What the squeeze takes on, and in what pieces.
    least_open_share: float = 0.002  # of the variables; fewer go straight to a mesh
    unfit_share: float = 0.25  # of a component, which may be frustrated or too rigid
    strongest_squeezed: float = 20.0  # the W of a web of edges; stronger ones go straight to a mesh
    poor_pass: float = 0.7  # a pass over the tiles is poor if it leaves this share open
    tile_load: float = 50_000  # a larger component is halved,
    cut_share: float = 0.007  # if that cuts no more than this share of its edges
    batch_load: float = 25_000  # smaller components share a tile
    brief_load: float = 2_000  # a pass over less runs on one thread
    staged_load: float = 5_000  # two threads share the sweeps of a larger tile or part
    seconds_per_load: float = 5e-6  # the least time in which a tile can be squeezed

    # The survey, which guesses at a tile's optimum.
    wall_saving: float = 0.3  # of a domain wall's price in a cut, for its width
    wide_walls: float = 2.4  # past this mean W the saving falls with its square,
    sharp_walls: float = 14.0  # and past this one there is none,
    least_for_walls: int = 500  # nor in a tile of fewer variables
    few_walls: float = 0.001  # sweeps follow a cut through more than this share of the edges,
    surveyed_strength: float = 5.0  # if the mean W is at most this
    survey_cell: float = 0.2  # in angle
    survey_discount: float = 0.32  # the share of each discount that is taken off
    survey_tolerance: float = 1e-4  # in nats, as `ceiling_tolerance`
    survey_passes: int = 200  # most of which visit few variables

    # Candidates.
    pushes: tuple[float, ...] = (0.05, 0.01, 0.002, 0.0007)  # in logits, for each squeeze in turn
    gentle_push: Rule = Rule(0.2, 0.003, math.inf)  # of the root of a rival's excess per variable
    push_on_walls: float = 0.6  # the share of either that is used where soft walls were surveyed
    least_push: float = 0.001  # one that topples a phase is halved until it is under this
    deepest_logit: Rule = Rule(0.75, 9.0, math.inf)  # of the strongest web's W

    # Strong edges whose ends keep apart count as soft above a candidate.
    apart: float = 1.0  # in logits
    apart_share: float = 0.9  # of the strong edges must be such
    apart_cell: float = 0.22  # in logits, at q = ½; a wider one would reach across the ridge
    apart_weight: float = 2.8  # the W of a soft edge that bends F about as much

    # The first mesh above a candidate. A height counts as the root of its ratio to a curvature.
    first_cell: float = 1.7  # in logits, times the slope over the curvature
    middle_cell: Rule = Rule(2.1, 0.075, 1.2)  # in logits, of the barrier's height
    last_cell: Rule = Rule(0.8, 0.001, 0.06)  # in angle, of the margin's height
    growth: Rule = Rule(5.3, 0.2, 1.3)  # of the barrier's height over the mean range
    flare: float = 0.2  # the share by which cells widen with each unit of |logit|
    shallow_growth: float = 0.9  # under this, the first messages follow a straight line, not a flow

    # A path in place of tables. It is tried if the push and the stiffness are under the first two.
    path_push: float = 0.01
    path_stiffness: float = 10.0
    path_points: int = 25  # tables are cheaper if the mean variable has fewer
    path_knots: int = 9  # the points that are found exactly, both ends included
    path_spring: float = 0.3  # the push that draws a knot to its place, for each unit of angle
    path_sweeps: int = 50  # for each knot
    path_rounds: int = 5  # of correcting the pushes

    # The search for a ceiling. Energies here are in units of the push squared.
    kept_share: float = 0.005  # of each belief, which stays at its variable and gives its limit
    share_left: float = 0.01  # of the room above the candidate, which the limits may leave
    negligible_failure: float = 1e-5
    ceiling_tolerance: float = 0.01  # a message has settled if it moves by less than this,
    ceiling_leeway: float = 0.2  # plus this share of its receiver's belief
    ceiling_rounds: int = 60
    ceiling_passes: Rule = Rule(0.05, 10, 24)  # in a round, of the square of the mean points
    most_passes: int = 128  # they double up to this while mending does little,
    creeping: float = 0.97  # if a round still leaves under this share of the failures' cost
    stiff_passes: float = 200  # in all, after which a tile of stiff edges goes to a mesh,
    hopeless_cost: float = 1.0  # if its failures still cost this many nats
    dwindling: float = 0.8  # nothing is mended while a round leaves under this share of failures,
    few_failing: float = 0.01  # unless under this share of the variables fail
    most_failures: int = 14  # after which a variable is lifted,
    a_handful: int = 20  # or after a quarter as many, if no more variables fail than this
    distinct: float = 0.001  # a rival's cluster is where its marginals are higher by this much
    tie: float = 0.3  # a cluster is lifted if it costs less than this for each variable
    weak_share: float = 0.05  # a cell is split if it loses this share of its variable's worst,
    mean_share: float = 0.2  # and this share of the mean variable's worst
    ceiling_shrink: float = 2.5  # as in `Refining`
    most_waste: float = 1.3  # the table entries held, for each one in use
    wall_step: float = 1e-3  # how far a wall stands above its guess, as a share of the push

    # Sweeps of the dual.
    stiff_curvature: float = 2.5  # an edge that can bend F more is minimised inside its cells
    ceiling_curvature: float = 5.0  # but a ceiling needs no stiff edge if none passes this
    # If more edges are stiff, a part treats all so, and a ceiling drops the survey's messages.
    stiff_share: float = 0.3
    momentum: float = 0.92
    frustrated_momentum: float = 0.75
    wariness: float = 4.0  # weighs a cell's guessed loss against the beliefs beside it

    # The mesh search of a part.
    part_load: float = 3000  # smaller components share a part
    by_sweeps: Refining = Refining(0.22, 3.0, 0.6, 0.6)
    by_cuts: Refining = Refining(0.175, 2.5, 0.3, 0.9)  # a cut starts afresh on each mesh
    surplus: float = 0.5  # in nats, which the first flow tries to leave at each variable
    leeway: float = 0.1  # as `ceiling_leeway`
    block_passes: Rule = Rule(0.16, 12, 96)  # between two bounds, of the root of the part's size
    most_blocks: int = 8  # on one mesh
    worthwhile_gain: float = 0.05  # of the gap, which a block must close for another to follow
    poor_round: float = 0.3  # a round is poor if it leaves this share of the gap
    blame: float = 0.2  # after which a cell is taken to lose this share of the gap beside it
    # A certificate's search splits no cell of a variable with under this share of the mean gap.
    blameless: float = 0.03
    patience: int = 10  # the idle rounds after which sweeps give way to cuts
    frustrated_patience: int = 2  # or to branching
    cut_strength: float = 20.0  # the largest W for which a cut's mesh can be fine enough

    # Hard constraints, fallbacks and branching.
    most_penalties: int = 12  # how often a constraint's penalty is raised
    soft_share: float = 0.9  # of ε, for the search with penalties in place of constraints
    head_start: float = 0.25  # the share of a time limit after which the fallbacks begin
    branch_work: int = 8_000_000  # the load of all nodes, if the user sets no `branch_limit`
    restart_work: int = 400_000  # the load of all random starts

    def precision(self, problem: Problem, target: float) -> float:
        """Return how closely messages must settle. F feels the square of an error in each."""
        return self.precision_factor * math.sqrt(target / max(problem.size, 1))
