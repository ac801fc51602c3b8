"""What the table of operations gives every function."""

import ast
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import zono
from zono import _zono, align, geodesic, image, lattice, optimize, so3, voronoi
from zono._table import OPERATIONS


def endless(*item):
    """Converting it would take gigabytes."""
    return np.broadcast_to(np.ones(item, np.uint8), (2 * 10**8, *item))


WRONG_SHAPES = {
    r"q must have shape \(\.\.\., 4\), not \(3,\)": lambda: so3.distance(endless(4), [0, 0, 1]),
    r"lower \(2, 4\) do not broadcast with those of q": lambda: so3.box_distance(
        endless(4), np.ones((2, 4)), np.ones(4)
    ),
    r"matrices must have shape": lambda: voronoi.decompose(endless(2, 3)),
    r"offsets must .* agree with weights": lambda: voronoi.reconstruct(endless(3), np.ones((2, 2))),
    r"positions must .* agree with values": lambda: lattice.gaussian_filter(endless(2), [[0]]),
    r"guide must have": lambda: image.bilateral(endless(2), 1, 1, guide=np.ones((2, 2))),
    r"trimap must have shape": lambda: image.matte(endless(3)[: 10**7], np.ones((3, 3))),
    r"walls must have shape": lambda: geodesic.distance(endless(2), [0, 0], walls=[[True]]),
    r"target must have shape \(m, 3\)": lambda: align.rigid(endless(3), np.ones((5, 2))),
    r"upper must broadcast": lambda: optimize.minimize(sum, endless(3), upper=[1, 2]),
}


@pytest.mark.parametrize("message", WRONG_SHAPES)
def test_a_wrong_shape_is_refused_before_any_allocation(message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            WRONG_SHAPES[message]()
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_export_refuses_a_wrong_shape_while_it_traces():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, matrices):
            return voronoi.decompose(matrices)

    with pytest.raises(ValueError, match="matrices must have shape"):
        torch.export.export(Model(), (torch.ones(5, 2, 3),), strict=False)


def test_a_new_batch_size_compiles_nothing_but_a_new_dimension_does():
    torch = pytest.importorskip("torch")
    graphs = []

    def keep(graph, examples):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(voronoi.decompose, backend=keep, dynamic=True, fullgraph=True)
    for count, d, compilations in [(5, 2, 1), (9, 2, 1), (9, 3, 2), (7, 3, 2)]:
        weights, offsets = compiled(torch.eye(d).repeat(count, 1, 1))
        assert offsets.shape == (*weights.shape, d) == (count, d * (d + 1) // 2, d)
        assert len(graphs) == compilations


def test_the_stub_names_everything():
    """If not, `make stub` writes it anew."""
    stub = ast.parse((Path(zono.__file__).parent / "_zono.pyi").read_text(encoding="utf-8"))
    named = {node.name: node for node in stub.body if hasattr(node, "name")}
    constants = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert {*named, *constants} == {name for name in dir(_zono) if not name.startswith("_")}
    for name, operation in OPERATIONS.items():
        parameters = [each.name for each in operation.operands + operation.options]
        assert [argument.arg for argument in named[name].args.posonlyargs] == parameters


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_of_many_bad_elements_the_first_is_named_with_its_value(device, dtype):
    positions = np.zeros((100_000, 2), dtype)
    positions[777:, 1] = -np.geomspace(1.25e20, 1e30, len(positions) - 777)
    with pytest.raises(ValueError, match=r"positions\[777, 1\] is -1\.25e\+20, but"):
        lattice.Lattice(positions, device=device)
