"""The recipes that this process knows: by name, from a file, and the one that trained last."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tsnn_lab.base import InputError, PathLike, Registry
from tsnn_lab.files import read_model, reporting_damage
from tsnn_lab.nn import Adam, Model
from tsnn_lab.nn.internals import from_json, holds_code
from tsnn_lab.runtime import KernelStats, get_device, kernel_stats, requested_kind

if TYPE_CHECKING:
    from tsnn_lab.recipes._recipe import Recipe

RECIPES: Registry["Recipe[Any]"] = Registry("recipe")


class _LastModel:
    """The recipe that trained last. It is kept alive only if its training was cut short."""

    def __init__(self) -> None:
        self.get: Callable[[], Recipe[Any] | None] = lambda: None

    def keep(self, recipe: "Recipe[Any]") -> None:
        self.get = lambda: recipe

    def notice(self, recipe: "Recipe[Any]") -> None:
        self.get = weakref.ref(recipe)


LAST = _LastModel()


def last_model() -> Any:
    """The recipe that trained last. After an interrupt it has the weights learnt until then.

    Use it when an interrupt of `flow = SplineFlow().fit(x)` has left `flow` without a value.
    """
    if (recipe := LAST.get()) is None:
        raise InputError("No fit has been interrupted, and no fitted model is left.")
    return recipe


def load(path: PathLike, *, device: str | None = None, trust_code: bool = False) -> Any:
    """Read a recipe or a model that `save` wrote.

    Args:
        path: The file.
        device: Where the model will run. It need not be where it was trained.
        trust_code: Allows a file that holds Slang source, which runs with your privileges.
    """
    requested_kind(device)
    record, arrays = read_model(path)
    if ("code" in record or holds_code(record)) and trust_code is not True:
        raise InputError(
            f"{path} holds Slang source, which can do anything that a program can. If you trust "
            "where the file came from, pass trust_code=True."
        )
    with reporting_damage(path):
        if "recipe" not in record:
            model = Model.unpack(record, arrays)
            model.device, model.precision = device, record["precision"]
            return model
        settings = {name: from_json(value) for name, value in record["settings"].items()}
        recipe = RECIPES.find(record["recipe"])(**settings)
        recipe.device = device
        recipe._unpack(record, arrays)
        return recipe


def precompile(device: str | None = None) -> KernelStats:
    """Compile the kernels of each recipe's usual models. Among the built-in recipes, those are
    flows and samplers without a context, tables, and fields of images.

    On the CPU and on CUDA they go to the cache on disk. Returns `kernel_stats()`.
    """
    kernels = [Adam().kernel(True, entry) for entry in ("optimize", "publish")]
    kernels += [kernel for recipe in RECIPES for kernel in recipe.default_kernels()]
    get_device(device).kernels(*kernels)
    return kernel_stats()
