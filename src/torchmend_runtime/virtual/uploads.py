"""Switches off experiment trackers and uploads, which no sandbox for files can take back.

Variables alone would not do, since scripts and launch scripts set their own.
"""

import functools
import os
import sys
from typing import Any, Callable, Dict

from .. import boot, events
from . import faults

_VARIABLES = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_HUB_WRITES = ("create_", "upload_", "preupload_", "delete_", "update_", "move_", "super_squash_", "copy_")
_CHANGING = ("PUT", "PATCH", "DELETE")  # a POST is often only a query


def _held(service: str) -> None:
    os.environ.update(_VARIABLES)
    faults.once("switched-off", service=service)


def _wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, functools.wraps(original)(wrapper(original)))


def _forcing(service: str, **forced: Any) -> Callable[[Any], Any]:
    def wrapper(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            import inspect

            _held(service)
            parameters = inspect.signature(function).parameters
            takes_any = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
            kwargs.update({name: value for name, value in forced.items() if takes_any or name in parameters})
            return function(*args, **kwargs)

        return call

    return wrapper


def _logged_in(_: Any) -> Any:
    return lambda *_, **__: True


def _refusing(what: str) -> Callable[[Any], Any]:
    def wrapper(_: Any) -> Any:
        def refuse(*_: Any, **__: Any) -> Any:
            raise faults.limit("upload", what)

        return refuse

    return wrapper


def _wandb(module: Any) -> None:
    _wrap(module, "init", _forcing("Weights & Biases", mode="disabled"))
    _wrap(module, "login", _logged_in)
    for name in ("sweep", "agent"):
        _wrap(module, name, _refusing(f"wandb.{name}"))


def _swanlab(module: Any) -> None:
    _wrap(module, "init", _forcing("SwanLab", mode="disabled"))
    _wrap(module, "login", _logged_in)


def _neptune(module: Any) -> None:
    _wrap(getattr(module, "Run", None), "__init__", _forcing("Neptune", mode="debug"))


def _comet(module: Any) -> None:
    """Its offline mode would still ask the network which cloud this is."""
    _wrap(module.Experiment, "__init__", _forcing("Comet", disabled=True))
    _wrap(module, "start", lambda _: lambda *_, **__: module.Experiment(api_key="rehearsal"))
    _wrap(module, "login", _logged_in)


def _clearml(module: Any) -> None:
    task: Any = getattr(module, "Task", None)
    if task is not None:
        task.set_offline(True)
        start = _forcing("ClearML")(task.init.__func__)
        task.init, task.set_offline = classmethod(start), classmethod(lambda *_, **__: None)


def _clearml_updates(module: Any) -> None:
    """Even offline, it reports its version when it asks for a newer release."""
    for name in ("check_new_package_available", "get_version_from_updates_server"):
        setattr(module.CheckPackageUpdates, name, staticmethod(lambda *_, **__: None))


def _mlflow(module: Any) -> None:
    """A store on this machine stays, since the sandbox covers it."""

    def local(function: Any) -> Any:
        def address(*args: Any, **kwargs: Any) -> Any:
            given = str(function(*args, **kwargs))
            if given.startswith(("file:", "sqlite:")) or not (
                "://" in given or given.startswith("databricks")
            ):
                return given
            _held("MLflow")
            return os.path.join(os.environ[events.FOLDER], "mlruns")

        return address

    for name in ("get_tracking_uri", "_resolve_tracking_uri"):
        _wrap(module, name, local)


def _hub_answer(module: Any, name: str, given: Dict[str, Any]) -> Any:
    """Makes up what callers go on to read, which is the repository's name or a commit's address."""
    repository = str(given.get("repo_id") or given.get("name") or "model")
    address = "https://huggingface.co/" + (repository if "/" in repository else f"rehearsal/{repository}")
    if name == "create_repo":
        return getattr(module, "RepoUrl", str)(address)
    if not name.startswith(("upload_", "create_commit", "delete_f")):
        return None
    commit = f"{address}/commit/{'0' * 40}"
    if hasattr(module, "CommitInfo"):
        commit = module.CommitInfo(commit_url=commit, commit_message="", commit_description="", oid="0" * 40)
    if not given.get("run_as_future"):
        return commit
    from concurrent.futures import Future

    future: Any = Future()
    future.set_result(commit)
    return future


def _hub(module: Any) -> None:
    import inspect

    def skipped(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            _held("Hugging Face Hub uploads")
            given = dict(zip(inspect.signature(function).parameters, args), **kwargs)
            return _hub_answer(module, function.__name__, given)

        return call

    for name in [name for name in vars(module.HfApi) if name.startswith(_HUB_WRITES)]:
        _wrap(module.HfApi, name, skipped)
        if hasattr(module, name):  # the module's functions are the methods of one instance
            setattr(module, name, getattr(module.api, name))


def _reading_only(method_of: Callable[..., Any]) -> Callable[[Any], Any]:
    def wrapper(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            method = str(method_of(*args, **kwargs)).upper()
            if method in _CHANGING:
                raise faults.limit("upload", f"HTTP {method}")
            return function(*args, **kwargs)

        return call

    return wrapper


def _http(module: Any) -> None:
    """This is under urllib, requests, and the clients for S3 and its like."""
    _wrap(module.HTTPConnection, "putrequest", _reading_only(lambda _, method, *__, **___: method))


def _httpx(module: Any) -> None:
    for client in (module.Client, module.AsyncClient):
        _wrap(client, "send", _reading_only(lambda _, request, *__, **___: request.method))


def _aiohttp(module: Any) -> None:
    _wrap(module.ClientSession, "_request", _reading_only(lambda _, method, *__, **___: method))


_GUARDS = {
    "wandb": _wandb,
    "swanlab": _swanlab,
    "neptune": _neptune,
    "comet_ml": _comet,
    "clearml": _clearml,
    "clearml.utilities.check_updates": _clearml_updates,
    "mlflow.tracking._tracking_service.utils": _mlflow,
    "huggingface_hub.hf_api": _hub,
    "http.client": _http,
    "httpx": _httpx,
    "httpx2": _httpx,
    "aiohttp.client": _aiohttp,
}


def _guard(name: str) -> None:
    try:
        _GUARDS[name](sys.modules[name])
    except AttributeError as error:  # going on would let it upload
        raise faults.limit("upload", name) from error


def install() -> None:
    os.environ.update(_VARIABLES)
    for name in _GUARDS:
        boot.after_import(name, functools.partial(_guard, name))
