"""The Hugging Face client, with its failures put plainly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id
from huggingface_sb3 import EnvironmentName, ModelName, ModelRepoId

from rl_zoo.errors import HubError, InputError, blame, describe


def model_name(algo: str, env_id: str) -> str:
    return str(ModelName(algo, EnvironmentName(env_id)))


def repo_id(organization: str, repo_name: str) -> str:
    name = str(ModelRepoId(organization, repo_name))
    with blame("--organization and --repo-name"):
        validate_repo_id(name)
    return name


def check_token() -> None:
    if not get_token():
        raise InputError("pushing needs a Hugging Face token with write access; run `hf auth login`, or set HF_TOKEN")


@contextmanager
def client(repo: str, writes: bool = False) -> Iterator[HfApi]:
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    try:
        yield api
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if writes and status in (401, 403):
            raise InputError(f"the Hub does not let your token write to {repo}; check `hf auth whoami`") from error
        if isinstance(error, errors.RepositoryNotFoundError):
            raise InputError(f"the Hub has no repo {repo}, or it is private; then run `hf auth login`") from error
        raise HubError(f"the Hub answered {status} for {repo}: {error.server_message or 'no reason given'}") from error
    except Exception as error:
        is_clients = type(error).__module__.startswith(("httpx", "httpcore", "huggingface_hub"))
        if not (is_clients or isinstance(error, ConnectionError)):
            raise
        raise HubError(f"cannot reach {api.endpoint}; check the network ({describe(error)[:120]})") from error
