"""Names repos on the Hugging Face Hub, and opens its client with failures turned into plain messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from huggingface_hub import HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id
from huggingface_sb3 import EnvironmentName, ModelName, ModelRepoId

from rl_zoo.errors import HubError, InputError, blame, describe

_NETWORK_PACKAGES = ("httpx", "httpcore", "huggingface_hub")
_MAX_REASON_LENGTH = 120


def model_name(algo: str, env_id: str) -> str:
    """The name of an agent's model file and, by default, of its repo, such as `ppo-CartPole-v1`."""
    return str(ModelName(algo, EnvironmentName(env_id)))


def repo_id(organization: str, repo_name: str) -> str:
    """The repo's full name, `organization/repo_name`. One that the Hub would refuse raises `InputError`."""
    name = str(ModelRepoId(organization, repo_name))
    with blame("--organization and --repo-name"):
        validate_repo_id(name)
    return name


def check_token() -> None:
    """Raise `InputError` unless the user has a token. Whether it may write shows only when it is used."""
    if not get_token():
        raise InputError("pushing needs a Hugging Face token with write access; run `hf auth login`, or set HF_TOKEN")


@contextmanager
def connect(repo: str, for_writing: bool = False) -> Iterator[HfApi]:
    """Yield the Hub's client, for work on `repo`.

    A failure that the user can mend leaves the block as `InputError`, and one of the Hub or the network as `HubError`.
    """
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    try:
        yield api
    except errors.HfHubHTTPError as error:
        raise _explain_refusal(error, repo, for_writing) from error
    except Exception as error:
        if not _is_network_error(error):
            raise
        reason = describe(error)[:_MAX_REASON_LENGTH]
        raise HubError(f"cannot reach {api.endpoint}; check the network ({reason})") from error


def _explain_refusal(error: errors.HfHubHTTPError, repo: str, for_writing: bool) -> InputError | HubError:
    status = error.response.status_code
    if for_writing and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return InputError(f"the Hub does not let your token write to {repo}; check `hf auth whoami`")
    if isinstance(error, errors.RepositoryNotFoundError):
        return InputError(f"the Hub has no repo {repo}, or it is private; then run `hf auth login`")
    return HubError(f"the Hub answered {status} for {repo}: {error.server_message or 'no reason given'}")


def _is_network_error(error: Exception) -> bool:
    """The client's errors have no common base class, so they are known by the package that defines them."""
    return isinstance(error, ConnectionError) or type(error).__module__.startswith(_NETWORK_PACKAGES)
