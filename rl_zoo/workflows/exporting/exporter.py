"""Carries out `export`: plays the agent, traces its graph, and keeps the file only if the two agree."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxscript  # noqa: F401  torch imports it only once the work has started.
import torch

from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer
from rl_zoo.errors import InputError, TrainingError, blame, describe
from rl_zoo.runs.files import atomic_path, writing
from rl_zoo.version import __version__
from rl_zoo.workflows.exporting import naming
from rl_zoo.workflows.exporting.comparing import compare
from rl_zoo.workflows.exporting.examples import Example, play_examples
from rl_zoo.workflows.exporting.graph import AgentGraph
from rl_zoo.workflows.exporting.metadata import callers_duties, metadata_of
from rl_zoo.workflows.exporting.preprocessing import Preprocessing
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.playing.sessions import play_session

_OPSET = 18  # The oldest that torch's exporter writes, and so the one that most runtimes read.


def export(agent: Agent, spec: PlaySpec) -> Path:
    """Write the agent's deterministic policy to `spec.output`, or beside its model file, and return that path."""
    echo = make_printer(spec.verbose)
    _check_exportable(agent)
    path = _output_path(agent, spec)
    with play_session(agent, replace(spec, deterministic=True), n_envs=1) as env:
        preprocessing = Preprocessing(agent._fed_env_like(env))
        examples = list(islice(play_examples(agent, env.unwrapped, preprocessing), spec.n_timesteps))

    input_names = _input_names(examples, preprocessing)
    model = _trace(AgentGraph(agent.model.policy, preprocessing, input_names), examples[0])
    duties = callers_duties(agent, preprocessing, input_names)
    onnx.helper.set_model_props(model, metadata_of(agent, preprocessing, duties))
    with atomic_path(path) as partial:
        with writing(path):
            partial.write_bytes(model.SerializeToString())
        verdict = compare(partial, examples)

    echo(f"Saved {path}: {verdict}")
    echo(f"Inputs: {_signature(model.graph.input)}")
    echo(f"Outputs: {_signature(model.graph.output)}")
    for duty in duties:
        echo(f"The caller must {duty}")
    if not agent.deterministic:
        echo("The file takes the likeliest action, so compare its score with that of `evaluate --deterministic`")
    return path


def _check_exportable(agent: Agent) -> None:
    if not isinstance(agent.model.policy, torch.nn.Module):
        raise InputError(f"the policy of {agent.path} is not a torch module, and only those can be exported")
    if agent.model.device.type != "cpu":
        raise InputError("an agent is exported from the CPU; load it with device='cpu'")


def _output_path(agent: Agent, spec: PlaySpec) -> Path:
    path = Path(spec.output).expanduser() if spec.output else agent.path.with_suffix(".onnx")
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"--output must name a file that ends in .onnx, not {path}")
    with blame("--output"):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _input_names(examples: Sequence[Example], preprocessing: Preprocessing) -> list[str]:
    # The graph knows blank frames by their zeros, unless the env has been seen to give such an observation itself.
    zeros_are_ambiguous = any(example.newest_frame_is_zero for example in examples)
    needs_n_frames = preprocessing.stacks_normalised_frames and zeros_are_ambiguous
    return [name for name in examples[0].inputs if name != naming.N_FRAMES or needs_n_frames]


def _trace(graph: AgentGraph, example: Example) -> onnx.ModelProto:
    # torch would take an axis of size 1 for one whose size is fixed.
    batches = [torch.from_numpy(np.stack([example.inputs[name]] * 2)) for name in graph.input_names]
    batch_axis = {0: torch.export.Dim("batch")}
    try:
        # The checks of a distribution branch on its values, as a graph cannot.
        with _quiet_tracing(), no_distribution_checks(), torch.no_grad():
            program = torch.onnx.export(
                graph.eval(),
                (batches,),
                input_names=graph.input_names,
                output_names=graph.output_names,
                dynamic_shapes=([batch_axis] * len(batches),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise TrainingError(f"torch cannot export this policy: {describe(error.__cause__ or error)}") from error
    assert program is not None
    model = program.model_proto
    model.producer_name = "rl_zoo"
    model.producer_version = __version__
    for item in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del item.metadata_props[:]  # torch's notes, which have the paths of this machine.
    return model


@contextmanager
def _quiet_tracing() -> Iterator[None]:
    """Silence torch's remarks on its own workings."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_level)


def _signature(values: Sequence[onnx.ValueInfoProto]) -> str:
    """Such as "obs float32 (batch, 4), action_mask bool (batch, 2)"."""
    descriptions = []
    for value in values:
        tensor = value.type.tensor_type
        shape = ", ".join(str(axis.dim_param or axis.dim_value) for axis in tensor.shape.dim)
        descriptions.append(f"{value.name} {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} ({shape})")
    return ", ".join(descriptions)
