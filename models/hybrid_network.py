"""A Bayesian network in which some nodes are measurements. ``BayesianNetwork`` is its estimator too.

For a node v, let c be the states of its discrete parents, and z the values of its Gaussian ones:

    Gaussian:                    x_v ~ Normal(intercept_v[c] + coef_v[c] . z, sigma_v[c])
    discrete, without any z:     x_v ~ Categorical(probs_v[c])
    discrete, with some:         x_v ~ Categorical(log odds against its first state = intercept_v[c] + coef_v[c] . z)

A row's density is the product over its nodes, summed and integrated over its gaps and hidden nodes.
"""

import numpyro

from pgm.inference import CompletedRows

from .graphs.hybrid_definition import HybridDefinition


class HybridModel(HybridDefinition):
    def program(self, X: CompletedRows, y: None = None) -> None:
        graph = self.graph
        sites = {site: numpyro.sample(site, self.priors[site]) for node in graph.nodes for site in node.sites.values()}
        # X has each row once for each combination of its unobserved states that switch a regression.
        log_joint = X.log_tables(graph, sites, self.limit) + X.log_regressions(graph, sites)
        with numpyro.plate("row", X.n_rows):
            numpyro.factor("nodes", X.by_row(log_joint))
