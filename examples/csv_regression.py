"""A number from a spreadsheet: disease progression in the diabetes data of Efron and others (2004)."""

from sklearn.datasets import load_diabetes

import deepswarm_tf

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
table[:400].to_csv("patients.csv", index=False)
table[400:405].drop(columns="progression").to_csv("new-patients.csv", index=False)

result = deepswarm_tf.search("patients.csv", target="progression", time="40s")
print(result.predict("new-patients.csv"))
