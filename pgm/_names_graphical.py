NAMES: list[str] = ["BayesianNetwork", "MarkovRandomField", "learn_structure"]
