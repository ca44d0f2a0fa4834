"""Compilation and differentiation on each Keras backend. The rest of the training loop is backend-independent."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import keras

_MAX_CACHE_BYTES = 1 << 30  # the least recently used executables are evicted

Arguments = tuple[Any, ...]  # tensors, or nested structures of them


class CompiledFunction:
    """A function of tensors that reads and assigns `variables`. Calls are queued on the device, and not awaited."""

    def __init__(self, function: Callable[..., Any], variables: Sequence[Any], jit_compile: bool) -> None:
        if keras.backend.backend() == "tensorflow":
            self._function = sys.modules["tensorflow"].function(function, jit_compile=jit_compile, autograph=False)
        else:
            torch = sys.modules["torch"]
            self._function = torch.no_grad()(torch.compile(function) if jit_compile else function)

    def prepare(self, arguments: Arguments) -> None:
        """Starts compilation for such arguments, if the backend can do that without running the function."""

    def call_repeatedly(self, calls: Iterable[Arguments]) -> list[Any]:
        """Returns the result of each call. Their arguments must all have the same shapes and dtypes."""
        return [self._function(*arguments) for arguments in calls]


class _JaxFunction(CompiledFunction):
    """JAX functions are pure, so the values of the variables are an argument and a result."""

    def __init__(self, function: Callable[..., Any], variables: Sequence[Any], jit_compile: bool) -> None:
        self._function, self._variables, self._jit_compile = function, list(variables), jit_compile
        self._executables: dict[str, Future[Any]] = {}  # by the signature of the arguments

    def prepare(self, arguments: Arguments) -> None:
        if self._jit_compile and (signature := _get_signature(arguments)) not in self._executables:
            # Tracing uses the layers, so it stays on this thread. XLA's compiler releases the GIL.
            jitted = sys.modules["jax"].jit(self._call_with_state, donate_argnums=0)
            executor = ThreadPoolExecutor(1)
            self._executables[signature] = executor.submit(jitted.lower(self._get_state(), *arguments).compile)
            executor.shutdown(wait=False)

    def call_repeatedly(self, calls: Iterable[Arguments]) -> list[Any]:
        state, results, executable = self._get_state(), [], None
        for arguments in calls:
            executable = executable or self._get_executable(arguments)
            state, result = executable(state, *arguments)
            results.append(result)
        for variable, value in zip(self._variables, state, strict=True):
            variable.assign(value)
        return results

    def _get_executable(self, arguments: Arguments) -> Callable[..., Any]:
        self.prepare(arguments)
        return self._executables[_get_signature(arguments)].result() if self._jit_compile else self._call_with_state

    def _get_state(self) -> list[Any]:
        return [variable.value for variable in self._variables]

    def _call_with_state(self, state: list[Any], *arguments: Any) -> tuple[list[Any], Any]:
        with keras.StatelessScope(list(zip(self._variables, state, strict=True))):
            result = self._function(*arguments)
            return self._get_state(), result


def _get_signature(arguments: Arguments) -> str:
    return repr([(path, leaf.shape, leaf.dtype) for path, leaf in keras.tree.flatten_with_path(arguments)])


def compile_function(function: Callable[..., Any], variables: Sequence[Any], jit_compile: bool) -> CompiledFunction:
    function_class = _JaxFunction if keras.backend.backend() == "jax" else CompiledFunction
    return function_class(function, variables, jit_compile)


def enable_compilation_cache() -> None:
    """Keeps JAX's executables on disk, unless the user has configured that.

    The cache is outside the run directory, since opening someone else's run must execute nothing from it.
    """
    if keras.backend.backend() == "jax" and not (config := sys.modules["jax"].config).jax_compilation_cache_dir:
        directory = Path(os.environ.get("KERAS_HOME", "~/.keras"), "deepswarm_tf", "compiled").expanduser()
        config.update("jax_compilation_cache_dir", str(directory))
        config.update("jax_compilation_cache_max_size", _MAX_CACHE_BYTES)
        import_module("jax.experimental.compilation_cache.compilation_cache").reset_cache()  # it was found unset


def compute_gradients(compute_loss: Callable[[], tuple[Any, Any]], model: keras.Model) -> tuple[list[Any], Any]:
    """`compute_loss` returns a scalar and auxiliary tensors. Returns the scalar's gradients, and those tensors."""
    trainable, backend = model.trainable_variables, keras.backend.backend()
    if backend == "tensorflow":
        with sys.modules["tensorflow"].GradientTape() as tape:
            loss, auxiliary = compute_loss()
        return tape.gradient(loss, trainable), auxiliary
    if backend == "torch":
        torch = sys.modules["torch"]
        with torch.enable_grad():
            loss, auxiliary = compute_loss()
        gradients = torch.autograd.grad(loss, [variable.value for variable in trainable], allow_unused=True)
        return list(gradients), keras.tree.map_structure(torch.Tensor.detach, auxiliary)
    non_trainable = model.non_trainable_variables
    other_state = [(variable, variable.value) for variable in (*non_trainable, *model.optimizer.variables)]

    def compute_pure_loss(values: list[Any]) -> tuple[Any, Any]:
        state = [*zip(trainable, values, strict=True), *other_state]
        with keras.StatelessScope(state, collect_losses=True):
            loss, auxiliary = compute_loss()
            return loss, (auxiliary, [variable.value for variable in non_trainable])

    differentiate = sys.modules["jax"].grad(compute_pure_loss, has_aux=True)
    gradients, (auxiliary, updated_values) = differentiate([variable.value for variable in trainable])
    for variable, value in zip(non_trainable, updated_values, strict=True):
        variable.assign(value)
    return gradients, auxiliary
