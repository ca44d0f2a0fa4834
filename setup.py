from setuptools import find_packages, setup

# The settings folder is installed inside the package, so that its files exist once in the repository.
setup(
    packages=[*find_packages(include=["deepswarm_tf*"]), "deepswarm_tf.shipped", "deepswarm_tf.shipped.paper"],
    package_dir={"deepswarm_tf.shipped": "settings"},
)
