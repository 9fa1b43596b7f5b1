"""The standard optimisers. The formulas are those of their ops, in `ops/state/optimizers.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from thawgraph.ir import registry
from thawgraph.v1._core.basics import group
from thawgraph.v1._core.composites import IndexedSlices
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import colocate_with, control_dependencies
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._training.optimizer import Optimizer
from thawgraph.v1._variables.initializers import Ones
from thawgraph.v1._variables.kinds import ResourceVariable
from thawgraph.v1._variables.updates import scatter_add, scatter_sub
from thawgraph.v1._variables.variable import Variable


def _as_type_of(var: Variable, value: Tensor) -> Tensor:
    return value if value.dtype.base_dtype == var.dtype.base_dtype else raw.Cast(value, DstT=var.dtype)


class _OneOpOptimizer(Optimizer):
    """Each update is one `Apply...` op."""

    _formula: str  # the op's name after "Apply"
    _slot_ports: tuple[str, ...] = ()  # the slots, in the order of the op's ports
    # Programs fetch some of the scalars, and subclasses use them, by TensorFlow's private names: these, by port.
    _attributes: ClassVar[dict[str, str]] = {}

    def _settings(self) -> dict[str, Any]:
        """Return the op's scalar inputs by port."""
        raise NotImplementedError

    def _attrs(self) -> dict[str, Any]:
        return {}

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            for slot in self._slot_ports:
                self._zeros_slot(var, slot, self._name)

    def _prepare(self) -> None:
        settings = self._settings().items()
        self._scalars = {port: convert(self._call_if_callable(value), name=port) for port, value in settings}
        vars(self).update({attribute: self._scalars[port] for port, attribute in self._attributes.items()})

    def _apply(self, form: str, var: Variable, **operands: Tensor) -> Any:
        op_type = f"{'Resource' * isinstance(var, ResourceVariable)}{form}{self._formula}"
        declaration = registry.find(op_type)
        assert declaration is not None
        if any(port.name == "delta" for port in declaration.inputs):
            operands["delta"] = operands.pop("grad")
        scalars = {port: _as_type_of(var, value) for port, value in self._scalars.items()}
        slots = [self.get_slot(var, slot) for slot in self._slot_ports]
        return getattr(raw, op_type)(var, *slots, **scalars, **operands, **self._attrs(), use_locking=self._use_locking)

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._apply("Apply", var, grad=grad)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply("SparseApply", var, grad=grad.values, indices=grad.indices)

    def _filled_slot(self, var: Variable, value: float, slot: str, name: str) -> None:
        def initializer(shape: Any, dtype: Any) -> Tensor:
            return raw.Fill(shape, convert(value, dtype))

        self._get_or_make_slot(var, initializer, slot, name)


class GradientDescentOptimizer(_OneOpOptimizer):
    """Plain gradient descent."""

    _formula = "GradientDescent"
    _attributes: ClassVar = {"alpha": "_learning_rate_tensor"}

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _settings(self) -> dict[str, Any]:
        return {"alpha": self._learning_rate}

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        return scatter_sub(var, grad.indices, grad.values * _as_type_of(var, self._scalars["alpha"]), self._use_locking)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        return self._apply_sparse_duplicate_indices(IndexedSlices(grad, indices), handle)


class MomentumOptimizer(_OneOpOptimizer):
    """Gradient descent with momentum."""

    _formula, _slot_ports = "Momentum", ("momentum",)
    _attributes: ClassVar = {"lr": "_learning_rate_tensor", "momentum": "_momentum_tensor"}

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._use_nesterov = learning_rate, momentum, use_nesterov

    def _settings(self) -> dict[str, Any]:
        return {"lr": self._learning_rate, "momentum": self._momentum}

    def _attrs(self) -> dict[str, Any]:
        return {"use_nesterov": self._use_nesterov}


class AdamOptimizer(_OneOpOptimizer):
    """Kingma and Ba's Adam. A sparse gradient still decays the moments of all rows."""

    _formula, _slot_ports = "Adam", ("m", "v")
    _attributes: ClassVar = {port: f"_{port}_t" for port in ("lr", "beta1", "beta2", "epsilon")}

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adam",
        use_own_namescope_for_non_slot_vars: bool = False,
    ) -> None:
        super().__init__(use_locking, name, use_own_namescope_for_non_slot_vars)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        betas = {"beta1_power": self._beta1, "beta2_power": self._beta2}
        self._powers = [self._create_non_slot_variable(beta, name, first) for name, beta in betas.items()]
        super()._create_slots(var_list)

    def _get_beta_accumulators(self) -> tuple[Variable, ...]:
        return tuple(self._powers)

    def _settings(self) -> dict[str, Any]:
        powers = {"beta1_power": self._powers[0], "beta2_power": self._powers[1]}
        return powers | {"lr": self._lr, "beta1": self._beta1, "beta2": self._beta2, "epsilon": self._epsilon}

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        power1, power2, lr, beta1, beta2, epsilon = (_as_type_of(var, value) for value in self._scalars.values())
        moments = []
        for name, beta, sample in (("m", beta1, grad.values), ("v", beta2, grad.values * grad.values)):
            slot = self._slots[name][var._storage]
            with control_dependencies([slot.assign(slot * beta, read_value=False)]):
                moments.append(scatter_add(slot, grad.indices, sample * (1 - beta)))
        step = lr * raw.Sqrt(1 - power2) / (1 - power1)
        return var.assign_sub(step * moments[0] / (raw.Sqrt(moments[1]) + epsilon), read_value=False)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        with control_dependencies(update_ops), colocate_with(self._powers[0]):
            pairs = zip(self._powers, (self._scalars["beta1"], self._scalars["beta2"]), strict=True)
            decays = [power.assign(power * beta, read_value=False) for power, beta in pairs]
        return group(*update_ops, *decays, name=name_scope)


class AdagradOptimizer(_OneOpOptimizer):
    """Adagrad."""

    _formula, _slot_ports = "Adagrad", ("accumulator",)

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(f"initial_accumulator_value must be positive, not {initial_accumulator_value}")
        super().__init__(use_locking, name)
        self._learning_rate, self._initial_accumulator_value = learning_rate, initial_accumulator_value

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accumulator", self._name)

    def _settings(self) -> dict[str, Any]:
        return {"lr": self._learning_rate}


class ProximalAdagradOptimizer(AdagradOptimizer):
    """Adagrad with L1 and L2 penalties."""

    _formula = "ProximalAdagrad"

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, use_locking, name)
        self._penalties = {"l1": l1_regularization_strength, "l2": l2_regularization_strength}

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | self._penalties


class ProximalGradientDescentOptimizer(_OneOpOptimizer):
    """Gradient descent with L1 and L2 penalties."""

    _formula = "ProximalGradientDescent"

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._penalties = {"l1": l1_regularization_strength, "l2": l2_regularization_strength}

    def _settings(self) -> dict[str, Any]:
        return {"alpha": self._learning_rate} | self._penalties


class AdadeltaOptimizer(_OneOpOptimizer):
    """Zeiler's Adadelta."""

    _formula, _slot_ports = "Adadelta", ("accum", "accum_update")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-08,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon

    def _settings(self) -> dict[str, Any]:
        return {"lr": self._lr, "rho": self._rho, "epsilon": self._epsilon}


class RMSPropOptimizer(_OneOpOptimizer):
    """RMSProp. Its mean square starts at one."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay, self._momentum, self._epsilon = learning_rate, decay, momentum, epsilon
        self._formula = "CenteredRMSProp" if centered else "RMSProp"
        self._slot_ports = ("mg",) * centered + ("rms", "momentum")

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            self._get_or_make_slot(var, Ones(), "rms", self._name)
            super()._create_slots([var])

    def _settings(self) -> dict[str, Any]:
        return {"lr": self._learning_rate, "rho": self._decay, "momentum": self._momentum, "epsilon": self._epsilon}


class FtrlOptimizer(_OneOpOptimizer):
    """McMahan's follow-the-regularised-leader."""

    _slot_ports = ("accum", "linear")

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float | None = None,
    ) -> None:
        super().__init__(use_locking, name)
        l1, l2, shrinkage = l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength
        if learning_rate_power > 0 or min(initial_accumulator_value, l1, l2, shrinkage) < 0:
            raise ValueError("learning_rate_power must not be positive, nor the accumulator or a strength negative")
        self._learning_rate, self._initial_accumulator_value = learning_rate, initial_accumulator_value
        self._slot_names, self._beta = (accum_name or name, linear_name or name), beta
        self._formula = "FtrlV2" if shrinkage else "Ftrl"
        self._others = {"l1": l1, "l2": l2, "lr_power": learning_rate_power}
        self._others |= {"l2_shrinkage": shrinkage} if shrinkage else {}

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accum", self._slot_names[0])
            self._zeros_slot(var, "linear", self._slot_names[1])

    def _settings(self) -> dict[str, Any]:
        rate = self._call_if_callable(self._learning_rate)
        return (
            {"lr": rate} | self._others | ({"l2": self._others["l2"] + self._beta / (2 * rate)} if self._beta else {})
        )
