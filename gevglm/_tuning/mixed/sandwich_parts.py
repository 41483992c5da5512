"""What the covariance of a mixed model's coefficients needs of its posterior."""

from ..._solver.term_solution import SandwichParts
from .evaluation import Evaluation


def sandwich_parts(here: Evaluation) -> SandwichParts:
    """Return Louis's information and the groups' scores, with the priors' parts added."""
    model, found, projection = here.model, here.information, here.columns.projection
    smooths = here.dense_penalty - model.penalties.ridge
    prior = smooths + here.prior_information(projection, model.outer)
    return SandwichParts(
        information=here.exact_information,
        model_meat=found.variance + prior,
        meat=found.squares + prior,
        within=found.within,
        of_smooths=smooths,
    )
