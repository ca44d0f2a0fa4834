"""The calls of the DeepSwarm authors' package: find a network, train it further, score it."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from deepswarm_tf import Dataset, DeepSwarm, TFKerasBackend

digits = load_digits()
x, x_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)

backend = TFKerasBackend(Dataset(x, y, x_test, y_test, validation_split=0.2))
deepswarm = DeepSwarm(backend, settings="digits")
model = deepswarm.find_topology()
model = deepswarm.train_topology(model, 5, augment={"rotation_range": 10, "zoom_range": 0.1})
deepswarm.evaluate_topology(model)
