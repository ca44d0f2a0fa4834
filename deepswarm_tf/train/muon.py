"""The fast recipe's optimizer. Keras's own Muon would send every convolution to AdamW."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

_MOMENTUM = 0.8
_ADAM_BETAS = (0.9, 0.99)
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024, "Muon"
_NEWTON_SCHULZ_STEPS = 3


class MuonAdam(keras.optimizers.Optimizer):
    """Orthogonalised momentum with weight decay for `matrices`, at `boost` times the rate; Adam for the rest.

    `rate_multipliers` maps a variable's path to a further factor on its rate.
    """

    def __init__(
        self,
        learning_rate: float,
        matrices: Sequence[Any],
        boost: float,
        decay: float,
        dtype: str,
        rate_multipliers: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(learning_rate=learning_rate, name="muon_adam")
        self._multipliers_by_path = dict(rate_multipliers or {})
        self._paths = {matrix.path for matrix in matrices}
        self._boost, self._decay, self._matmul_dtype = boost, decay, dtype

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._is_matrix = [variable.path in self._paths for variable in variables]
        self._multipliers = [self._multipliers_by_path.get(variable.path, 1.0) for variable in variables]
        self._momenta = [self.add_variable_from_reference(variable, "momentum") for variable in variables]
        self._velocities = [
            None if is_matrix else self.add_variable_from_reference(variable, "velocity")
            for variable, is_matrix in zip(variables, self._is_matrix, strict=True)
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        gradient = ops.add(0.0, gradient)  # makes an embedding's dense, which `convert_to_tensor` does not
        rate = ops.cast(learning_rate, "float32") * self._multipliers[index]
        if self._is_matrix[index]:
            momentum = self._momenta[index].value * _MOMENTUM + gradient
            direction = self._orthogonalise(gradient + momentum * _MOMENTUM)
            change = (direction + variable * self._decay) * (rate * self._boost)
        else:
            first, second = _ADAM_BETAS
            step = ops.cast(self.iterations + 1, "float32")
            momentum = self._momenta[index].value * first + gradient * (1 - first)
            velocity = self._velocities[index].value * second + gradient * gradient * (1 - second)
            self.assign(self._velocities[index], velocity)
            change = momentum / (velocity**0.5 + 1e-9) * (rate * (1 - second**step) ** 0.5 / (1 - first**step))
        self.assign(self._momenta[index], momentum)
        self.assign_sub(variable, change)

    def _orthogonalise(self, update: Any) -> Any:
        a, b, c = _NEWTON_SCHULZ
        matrix = ops.reshape(update, (-1, update.shape[-1]))
        matrix = ops.cast(matrix / (ops.sum(matrix * matrix) ** 0.5 + 1e-12), self._matmul_dtype)
        is_wide = matrix.shape[0] < matrix.shape[1]  # the products are cheapest on the short side
        matrix = ops.transpose(matrix) if is_wide else matrix
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = ops.transpose(matrix) @ matrix
            matrix = matrix * a + matrix @ (gram * b + (gram @ gram) * c)
        return ops.reshape(ops.cast(ops.transpose(matrix) if is_wide else matrix, "float32"), update.shape)
