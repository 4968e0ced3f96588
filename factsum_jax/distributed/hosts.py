"""Runs several processes as one job, by `jax.distributed`. With one, it costs nothing.

These calls are collectives: every host must make them in the same order.
"""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice, zip_longest
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log

Item = TypeVar("Item")
Result = TypeVar("Result")  # Something that JSON can hold.

_HEARTBEAT_TIMEOUT = 30  # Seconds until a silent host counts as dead, and the others exit.
_PER_GATHER = 16  # Results that each host sends at a time.


def join(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Initialises `jax.distributed`.

    If all three are None, JAX gets them from Slurm, Open MPI, Kubernetes or the TPU runtime.
    """
    options: dict[str, Any] = {}
    if (coordinator, hosts, host) != (None, None, None):
        if coordinator is None or hosts is None or host is None:
            raise InputError("--coordinator, --hosts and --host go together. Give all three.")
        address, _, port = coordinator.rpartition(":")
        if not address or not port.isdecimal():
            raise InputError(f"--coordinator is {coordinator}. Write it as ADDRESS:PORT.")
        if not 0 <= host < hosts:
            raise InputError(f"--host is {host}, of {hosts} hosts. Count them from 0.")
        options["cluster_detection_method"] = "deactivate"
        if address in ("127.0.0.1", "localhost"):  # It would listen on every interface.
            options["coordinator_bind_address"] = coordinator
    else:
        options["local_device_ids"] = _local_gpus(os.environ)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator, hosts, host, heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT, **options
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {first_line(error)} Outside Slurm and TPU VMs, give "
            "--coordinator, --hosts and --host."
        ) from error


def _local_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns [] for all the GPUs that this process sees, or None for JAX's choice of one."""

    def number(*names: str) -> int:
        values = (environment.get(name, "") for name in names)
        return next((int(value) for value in values if value.isdecimal()), 0)

    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    nodes = number("SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")
    by_slurm = math.ceil(number("SLURM_NTASKS") / nodes) if nodes else 0
    on_node = number("OMPI_COMM_WORLD_LOCAL_SIZE") or by_slurm
    if on_node == 1 or "SLURM_GPUS_PER_TASK" in environment:
        return []
    if 0 < on_node < (gpus := number("SLURM_GPUS_ON_NODE")):
        log.warning(
            f"This node has {gpus} GPUs, and its {on_node} tasks use one each. Start one task for "
            "each GPU, or one for each node."
        )
    return None


def are_several() -> bool:
    return jax.process_count() > 1


def is_lead() -> bool:
    """Says whether this is host 0, which writes whatever is written once."""
    return jax.process_index() == 0


def gather(value: Result) -> list[Result]:
    """Returns every host's value, on every host."""
    if not are_several():
        return [value]
    text = json.dumps(value).encode()
    size = 1 << int(process_allgather(np.int32(len(text))).max()).bit_length()  # Few shapes.
    texts = process_allgather(np.frombuffer(text.ljust(size), np.uint8))
    return [json.loads(row.tobytes()) for row in texts]


def together(work: Callable[[], Item]) -> Item:
    """Calls `work` on each host, and raises any host's `InputError` on all, so none hangs."""
    try:
        result = work()
    except InputError as error:
        gather(str(error))
        raise
    for host, fault in enumerate(gather("")):
        if fault:
            raise InputError(f"On host {host}: {fault}")
    return result


def by_lead(work: Callable[[], Result]) -> Result:
    """Has host 0 do the work, and returns its result on every host."""
    result: Any = together(work if is_lead() else lambda: None)
    return gather(result)[0]


def check_same(value: Any, what: str) -> None:
    first, *others = gather(value)
    for host, other in enumerate(others, 1):
        if other != first:
            raise InputError(f"Hosts 0 and {host} have different {what}. Give them all the same.")


def round_robin(
    work: Callable[[Iterator[Item]], Iterator[Result]], items: Iterable[Item]
) -> Iterator[Result]:
    """Yields the results of `work(items)` in order, with the items dealt out among the hosts."""
    local = work(islice(items, jax.process_index(), None, jax.process_count()))
    while any(shares := gather(list(islice(local, _PER_GATHER if are_several() else 1)))):
        yield from (result for row in zip_longest(*shares) for result in row if result is not None)


def any_host(flag: bool) -> Array:
    """Says whether the flag is true on any host. The result is dispatched asynchronously."""
    sharding, any_of = _poll()
    shape = (jax.device_count(),)
    return any_of(jax.make_array_from_callback(shape, sharding, lambda _: np.array([flag])))


@cache
def _poll() -> tuple[NamedSharding, Callable[[Array], Array]]:
    mesh = Mesh(np.array(jax.devices()), "all")
    any_of = jax.jit(lambda flags: flags.any(), out_shardings=NamedSharding(mesh, PartitionSpec()))
    return NamedSharding(mesh, PartitionSpec("all")), any_of


def put(x: Any, sharding: NamedSharding) -> Array:
    """Works as `jax.device_put` does, but each host reads only the parts for its own devices."""
    if sharding.is_fully_addressable or getattr(x, "sharding", None) == sharding:
        return jax.device_put(x, sharding)
    return jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__)


def whole(x: Array) -> Any:
    """Gathers an array that is sharded across hosts, so that this host can read all of it."""
    return x if x.is_fully_addressable else process_allgather(x, tiled=True)
