"""Update an expert's diagnostic network with 40 incomplete records, and put intervals on its answers."""

import numpy as np

import pgm

edges = [("smoker", "bronchitis"), ("bronchitis", "cough"), ("flu", "cough"), ("flu", "fever")]
states = {node: ["no", "yes"] for node in ("smoker", "bronchitis", "flu", "cough", "fever")}
expert = {
    "smoker": [0.75, 0.25],
    "flu": [0.9, 0.1],
    "bronchitis": {"no": [0.95, 0.05], "yes": [0.7, 0.3]},
    "fever": {"no": [0.95, 0.05], "yes": [0.2, 0.8]},
    "cough": {  # by bronchitis and flu, the order of its edges
        ("no", "no"): [0.9, 0.1],
        ("no", "yes"): [0.4, 0.6],
        ("yes", "no"): [0.2, 0.8],
        ("yes", "yes"): [0.1, 0.9],
    },
}

# Simulated records from a clinic that sees far more flu than the expert expects. A quarter of the cells are lost.
clinic = pgm.BayesianNetwork(edges, states=states, tables=expert | {"flu": [0.6, 0.4]})
records = clinic.sample(40, random_state=1)
records = records.mask(np.random.default_rng(1).random(records.shape) < 0.25)

patient = {"cough": "yes", "smoker": "no"}
network = pgm.BayesianNetwork(edges, states=states, tables=expert, strength=15, method="mcmc", random_state=0)
print(f"P(flu) for a non-smoker with a cough, by the expert alone: {network.query('flu', patient)['yes']:.2f}")

network.fit(records)
low, high = network.query_interval("flu", patient).loc["yes"]
print(f"After 40 records: {network.query('flu', patient)['yes']:.2f} (90% interval {low:.2f} to {high:.2f})")
print(f"In the simulated clinic: {clinic.query('flu', patient)['yes']:.2f}")

low, high = network.query_interval("cough", do={"smoker": "no"}).loc["yes"]
print(f"P(cough) if nobody smoked: {low:.2f} to {high:.2f}")
print("Most probable explanation:", network.most_probable(patient))

network.draw(patient, path="diagnosis.svg")
print("Wrote diagnosis.svg")
