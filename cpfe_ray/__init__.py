"""The five-axis Cross-Platform Fairness Evaluation. The names in `__all__` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cpfe_ray.errors import InputError

if TYPE_CHECKING:
    from cpfe_ray.api.audit import audit
    from cpfe_ray.api.metrics import (
        bootstrap_macro_auc_test,
        jaccard_topk,
        macro_auc,
        macro_f1,
        multiclass_ece,
        per_class_disparate_impact,
        per_class_equalized_odds,
        token_saliency,
    )
    from cpfe_ray.api.protocol import CPFEProtocol
    from cpfe_ray.api.report import CPFEReport

__version__ = "0.4.0"
__all__ = [
    "CPFEProtocol",
    "CPFEReport",
    "InputError",
    "audit",
    "bootstrap_macro_auc_test",
    "jaccard_topk",
    "macro_auc",
    "macro_f1",
    "multiclass_ece",
    "per_class_disparate_impact",
    "per_class_equalized_odds",
    "token_saliency",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use: `--help` stays quick and `model` needs only torch and transformers.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = {"audit": "api.audit", "CPFEProtocol": "api.protocol", "CPFEReport": "api.report"}
    home = homes.get(name, "api.metrics")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
