"""Hydra's `model` group and its help, made from each family's own declaration of its options."""

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from gencomp.families import TRAINED_FROM_DATA, options_of
from gencomp.jobs.options import TARGET
from gencomp.models.options import AUTO


def register() -> None:
    for name in (*TRAINED_FROM_DATA, "module"):
        node = {"family": name} | ({TARGET: MISSING} if name == "module" else {})
        node |= dict.fromkeys(options_of(name).model_fields, AUTO)
        ConfigStore.instance().store(name, node, group="model")
    OmegaConf.register_new_resolver("model_help", _help, replace=True)


def _help(name: str | None) -> str:
    if name is None:
        return ""
    fields = options_of(name).model_fields
    lines = (f"  model.{key:<18} {field.description}" for key, field in fields.items())
    return "\n".join([f"== Options of model={name} ==", *lines, ""])
