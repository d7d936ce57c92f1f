"""Names repos on the Hugging Face Hub, and opens its client with failures turned into plain messages."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import ParamSpec, TypeVar

from huggingface_hub import HfApi, constants, errors, get_session, get_token
from huggingface_hub.utils import httpx, validate_repo_id
from huggingface_sb3 import EnvironmentName, ModelName, ModelRepoId

from rl_zoo.console import warn
from rl_zoo.errors import HubError, InputError, blame, describe

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

_NETWORK_PACKAGES = ("httpx", "httpcore", "huggingface_hub")
_MAX_REASON_LENGTH = 120

_STALLED_OR_CUT = (httpx.TimeoutException, httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_MAX_TRIES = 3
_WRITING_PATIENCE = 6  # The Hub is this many times slower to answer a commit than a question.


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
        with _limiting_silence(constants.HF_HUB_DOWNLOAD_TIMEOUT * (_WRITING_PATIENCE if for_writing else 1)):
            yield api
    except errors.HfHubHTTPError as error:
        raise _explain_refusal(error, repo, for_writing) from error
    except Exception as error:
        if not _is_network_error(error):
            raise
        reason = describe(error)[:_MAX_REASON_LENGTH]
        raise HubError(f"cannot reach {api.endpoint}; check the network ({reason})") from error


@contextmanager
def _limiting_silence(seconds: float) -> Iterator[None]:
    """Give a timeout to each request that has none. The client sets one only for a file's content.

    A default on its session would not do, since several of its calls pass `timeout=None`.
    """

    def add_timeout(request: httpx.Request) -> None:
        if request.extensions["timeout"]["read"] is None:
            request.extensions["timeout"] = httpx.Timeout(seconds).as_dict()

    request_hooks = get_session().event_hooks["request"]
    request_hooks.append(add_timeout)
    try:
        yield
    finally:
        request_hooks.remove(add_timeout)  # The whole process shares that session.


def retrying(request: Callable[Arguments, Answer], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
    """Call `request`, and again if the connection stalls or is cut. The client does that only for a file's content."""
    for _ in range(_MAX_TRIES - 1):
        try:
            return request(*args, **kwargs)
        except _STALLED_OR_CUT as error:
            warn(f"the Hub did not answer ({describe(error)[:_MAX_REASON_LENGTH]}); trying again")
    return request(*args, **kwargs)


def _explain_refusal(error: errors.HfHubHTTPError, repo: str, for_writing: bool) -> InputError | HubError:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return InputError(f"the repo {repo} is gated; ask for access on its page, and run `hf auth login`")
    if for_writing and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return InputError(f"the Hub does not let your token write to {repo}; check `hf auth whoami`")
    if isinstance(error, errors.RepositoryNotFoundError):
        return InputError(f"the Hub has no repo {repo}, or it is private; then run `hf auth login`")
    return HubError(f"the Hub answered {status} for {repo}: {error.server_message or 'no reason given'}")


def _is_network_error(error: Exception) -> bool:
    """The client's errors have no common base class, so they are known by the package that defines them."""
    return isinstance(error, ConnectionError) or type(error).__module__.startswith(_NETWORK_PACKAGES)
