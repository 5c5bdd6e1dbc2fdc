"""In `compare`, a launcher serves the candidates, and the command itself stays where it is."""

from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, open_dict

BASIC = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"


class KeepHere(Callback):
    """A job's own config is composed anew, so `launcher_options` still finds the user's choice."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        if any(name in config.hydra.launcher._target_ for name in ("joblib", "submitit")):
            OmegaConf.set_readonly(config.hydra, False)
            with open_dict(config.hydra):
                config.hydra.launcher = {"_target_": BASIC}


def launcher_options() -> dict[str, Any]:
    """What the launcher means for `CompareOptions`."""
    launcher: Any = OmegaConf.to_container(HydraConfig.get().launcher, resolve=True)
    if "submitit" in launcher["_target_"]:
        return {"cluster": launcher}
    if "joblib" in launcher["_target_"]:
        from joblib import effective_n_jobs

        return {"workers": effective_n_jobs(launcher["n_jobs"])}
    return {}
