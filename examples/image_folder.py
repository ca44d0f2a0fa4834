"""Class folders in, labels for image files out. The digits are written as files to stand in for your photos."""

from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

import deepswarm_tf

digits = load_digits()
for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
    path = Path("digit-images", "odd" if label % 2 else "even", f"{number}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels * 15).astype("uint8")).save(path)

result = deepswarm_tf.search("digit-images", time="40s")
print(result.predict(["digit-images/even/0.png", "digit-images/odd/1.png"]))
