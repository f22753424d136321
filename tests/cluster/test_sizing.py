import pytest

from cpfe_ray.cluster.sizing import TASK_CPUS, actor_pool, gpu_nodes_to_avoid
from cpfe_ray.config import Cluster

GIB = 2**30
SMALL, LARGE = 0, 7 * GIB // 8  # parameters, for copies of 1 GiB and 8 GiB


def node(cpus, memory=64, gpus=0):
    return {"CPU": cpus, "memory": memory * GIB, "GPU": gpus}


@pytest.mark.parametrize(
    ("options", "parameters", "nodes", "expected"),
    [
        ({}, SMALL, [node(1)], (1, 1, 0)),
        ({}, SMALL, [node(2), node(8)], (10, 1, 0)),
        ({}, LARGE, [node(16, memory=33)], (4, 4, 0)),
        ({}, LARGE, [node(4, memory=2)], (1, 4, 0)),
        ({"actors": 3}, SMALL, [node(8)], (3, 1, 0)),
        ({"actors": 30}, SMALL, [node(8)], (8, 1, 0)),
        ({}, LARGE, [node(8), node(8, memory=9), node(8, memory=2)], (9, 1, 0)),
        ({}, SMALL, [node(8), node(4, gpus=2), node(4, gpus=1)], (3, 1, 1)),
        ({"gpus_per_actor": 0}, SMALL, [node(4, gpus=2)], (4, 1, 0)),
        ({"gpus_per_actor": 0.1}, SMALL, [node(4, gpus=2)], (20, 0.2, 0.1)),
        ({"gpus_per_actor": 0.4}, SMALL, [node(4, gpus=2)], (4, 1, 0.4)),
        ({"gpus_per_actor": 1, "actors": 4, "wait_s": 60}, SMALL, [], (4, 1, 1)),
        ({"wait_s": 60}, SMALL, [], (1, 1, 0)),
    ],
)
def test_size_cores_and_gpus(options, parameters, nodes, expected):
    pool = actor_pool(Cluster(**options), parameters, nodes, nodes)
    assert (pool.size, pool.cores, pool.gpus) == expected
    assert pool.reserved_cpus == pytest.approx(pool.cores, abs=0.005)
    if nodes:
        assert pool.size * pool.reserved_cpus + TASK_CPUS <= sum(has["CPU"] for has in nodes)


@pytest.mark.parametrize(
    ("nodes", "shards", "loaders"),
    [
        ([node(2)], 10_000, 1),
        ([node(64)], 10_000, 8),
        ([node(64, gpus=2)], 10_000, 32),
        ([node(8, gpus=2)], 10_000, 6),
    ],
)
def test_loaders_suit_the_actors_and_are_few_for_little_work(nodes, shards, loaders):
    pool = actor_pool(Cluster(), SMALL, nodes, nodes)
    assert (pool.loaders(shards), pool.loaders(1)) == (loaders, 1)


@pytest.mark.parametrize(
    ("cpus", "autoscales", "spared"),
    [(0, True, []), (2, False, []), (2, True, ["gpu"]), (32, False, ["gpu"])],
)
def test_gpu_nodes_are_spared_unless_a_fixed_cluster_needs_their_cpus(cpus, autoscales, spared):
    assert gpu_nodes_to_avoid({"plain": node(cpus), "gpu": node(96, gpus=8)}, autoscales) == spared


def test_a_cpu_actor_reserves_its_memory_or_all_that_a_node_has():
    pools = (actor_pool(Cluster(), LARGE, nodes, nodes) for nodes in ([node(4)], [node(4, 2)]))
    assert [pool.memory / GIB for pool in pools] == [8, 2]


@pytest.mark.parametrize(
    ("nodes", "size", "gib"),
    [([node(8, 64, gpus=2)], 2, 5.5), ([node(8, 8, gpus=4)], 4, 2), ([], 1, 0)],
)
def test_a_gpu_actor_reserves_host_memory_but_leaves_no_gpu_idle_for_it(nodes, size, gib):
    pool = actor_pool(Cluster(gpus_per_actor=1, wait_s=60), LARGE, nodes, nodes)
    assert (pool.size, pool.memory / GIB) == (size, gib)


@pytest.mark.parametrize(
    ("options", "free", "size", "cores", "loaders"),
    [
        ({}, node(16, gpus=1), 1, 1, 15),
        ({}, node(5, gpus=4), 4, 1, 1),
        ({}, node(1, gpus=4), 4, 0.25, 1),
        ({}, node(16, memory=5, gpus=4), 2, 1, 14),
        ({}, {}, 1, 1, 1),
        ({"gpus_per_actor": 0.25}, node(16, gpus=1.75), 7, 1, 9),
        ({"actors": 3}, node(16, gpus=1), 3, 1, 13),
        ({"actors": 6, "wait_s": 60}, node(1, gpus=1), 6, 1, 96),
        ({"gpus_per_actor": 0}, node(3.5), 3, 1, 1),
        ({"gpus_per_actor": 0}, node(16, memory=2), 2, 1, 1),
        ({"gpus_per_actor": 0}, {}, 1, 1, 1),
    ],
)
def test_a_pool_fits_what_other_jobs_leave_free(options, free, size, cores, loaders):
    pool = actor_pool(Cluster(**options), SMALL, [node(16, gpus=4)], [free])
    assert (pool.size, pool.cores, pool.loaders(10_000)) == (size, cores, loaders)


def test_a_large_model_does_not_wait_for_the_last_of_a_nodes_memory():
    pool = actor_pool(Cluster(), 7 * 10**9, [node(8, 100, gpus=4)], [node(8, 96, gpus=4)])
    assert (pool.size, pool.memory / GIB) == (4, 24)
