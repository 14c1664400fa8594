NAMES: list[str] = ["Duration", "GaussianDiscriminant", "GaussianMixture", "HiddenMarkovModel"]
