"""`zono nearest` on Euler's angles and on orientation maps."""

from pathlib import Path

import numpy as np
import pytest
import typer
from scipy.spatial.transform import Rotation

import reference_so3 as reference
from shell import refused_here, run_here

pytestmark = pytest.mark.usefixtures("folder")

TURNS, QUERIES = (Rotation.from_quat(reference.uniform(n, n)) for n in (12, 5))
BUNGE = TURNS.as_euler("ZXZ") % (2 * np.pi)
PHASES = np.array([1, 2, 2, 1, 0, 2, 1, 1, 2, 0, 1, 2])


def answers(line):
    run_here(f"nearest {line} -o out.npy")
    return np.load("out.npy")


def assert_nearest(found, stored, queries, rows=None, wanted=None, **options):
    """`rows` and `wanted` are the numbers of those that count."""
    rows, wanted = (
        np.arange(len(q)) if n is None else n for q, n in [(stored, rows), (queries, wanted)]
    )
    table = reference.cdist(queries.as_quat()[wanted], stored.as_quat()[rows], **options)
    expected = np.c_[wanted, 0 * wanted, rows[table.argmin(axis=1)], table.min(axis=1)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("axes", "header", "order"),
    [
        ("ZXZ", "id,phi1,Phi,phi2", [0, 1, 2]),
        ("ZXZ", "x,φ2 [°],Φ [°],φ1 [°]", [2, 1, 0]),
        ("ZXZ", "Phase,Euler 3,Euler 1,Euler 2", [2, 0, 1]),
        ("xyz", "time,roll,pitch,yaw", [0, 1, 2]),
        ("ZYX", "time,Roll_deg,Pitch_deg,Yaw_deg", [2, 1, 0]),
    ],
)
def test_angles_go_by_name_or_else_by_order(axes, header, order):
    table = np.c_[np.arange(12), TURNS.as_euler(axes, degrees=True)[:, order]]
    np.savetxt("a.csv", table, delimiter=",", header=header, comments="", encoding="utf-8")
    np.savetxt("b.txt", QUERIES.as_euler(axes, degrees=True))
    assert_nearest(answers(f"a.csv b.txt --euler {axes} --degrees"), TURNS, QUERIES)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,2,6.3", "ZXZ", "--degrees"),
        ("roll (deg),pitch (deg),yaw (deg)\n1,2,3", "xyz", "pass --degrees"),
        ("a_rad,b_rad,c_rad\n1,2,3", "xyz --degrees", "leave out --degrees"),
        ("roll,pitch,yaw\n1,2,3", "ZXZ", "no turns about ZXZ"),
        ("time,roll,pitch\n1,2,3", "xyz", "only some"),
        ("1,2,3,4", "xyz", "needs three"),
    ],
)
def test_unclear_angles_are_refused(text, options, cause):
    Path("a.csv").write_text(text + "\n")
    refused_here(f"nearest a.csv a.csv --euler {options}", "a.csv", cause)


@pytest.mark.parametrize("options", ["--euler xy", "--degrees", "--phase 1", "--other-symmetry Q"])
def test_options_without_meaning_are_wrong_calls(options):
    with pytest.raises(typer.BadParameter):
        run_here(f"nearest a.csv a.csv {options}")


def test_two_sides():
    np.save("a.npy", BUNGE)
    np.save("b.npy", QUERIES.as_euler("ZXZ"))
    np.savetxt("group.txt", reference.members("D3"))
    found = answers("a.npy b.npy --euler ZXZ --symmetry O --other-symmetry group.txt")
    images = reference.product(reference.members("D3")[:, None], TURNS.as_quat()).reshape(-1, 4)
    table = reference.cdist(QUERIES.as_quat(), images, symmetry="O")
    np.testing.assert_allclose(found[:, 2:].T, [table.argmin(axis=1) % 12, table.min(axis=1)])


def write_ang(name, symmetries=((2, 62), (1, 43)), phases=PHASES):
    lines = [f"# Phase {n}\n# MaterialName \tÅ\n# Symmetry   {code}" for n, code in symmetries]
    lines.append("# NCOLS_ODD: 5\n# NCOLS_EVEN: 2\n# NROWS: 3\n#")
    for point, (angles, phase) in enumerate(zip(BUNGE, phases, strict=True)):
        angles = [12.56637] * 3 if point == 4 else angles
        lines.append(
            f"  {' '.join(map(str, angles))} 0 0 9.1 {-1 if point == 9 else 0.5} {phase} 1 2"
        )
    Path(name).write_bytes("\r\n".join(lines).encode("cp1252"))


def write_ctf(name, laue=(11, 9)):
    lines = ["Channel Text File", 'Prj\t5" disc', "XCells\t4", "YCells\t3"]
    lines += [
        "Euler angles refer to Sample Coordinate system (CS0)!\tMag\t9",
        f"Phases\t{len(laue)}",
    ]
    lines += [f"3,6;3,6;3,6\t90;90;90\tIron fcc 2\t{code}\t225" for code in laue]
    lines.append("Phase\tX\tY\tBands\tError\tEuler1\tEuler2\tEuler3\tMAD\tBC\tBS")
    for angles, phase in zip(np.degrees(BUNGE), PHASES, strict=True):
        lines.append(
            "\t".join(map(str, [phase, 0.5, 0, 7, 0, *angles, 0.4, 99, 0])).replace(".", ",")
        )
    Path(name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(("phase", "symmetry"), [(1, "O"), (2, "D6")])
@pytest.mark.parametrize(("name", "write"), [("a.ang", write_ang), ("a.CTF", write_ctf)])
def test_a_map_counts_all_points_but_offers_one_phase(name, write, phase, symmetry, device):
    write(name)
    np.save("b.npy", QUERIES.as_quat())
    own, options = np.flatnonzero(phase == PHASES), f"--phase {phase} --device {device}"
    assert_nearest(answers(f"{name} b.npy {options}"), TURNS, QUERIES, own, symmetry=symmetry)
    assert_nearest(answers(f"b.npy {name} {options} --symmetry C1"), QUERIES, TURNS, None, own)
    refused_here(f"nearest {name} b.npy", name, "1, 2", "--phase")
    refused_here(f"nearest {name} b.npy --phase 3", name, "--phase 3")


@pytest.mark.parametrize("options", ["", "--phase 0", "--phase 1"])
def test_the_points_of_a_lone_phase_may_be_numbered_0(options):
    write_ang("a.ang", [(1, 42)], 0 * PHASES)
    np.save("b.npy", QUERIES.as_quat())
    found = answers(f"a.ang b.npy {options}")
    assert_nearest(found, TURNS, QUERIES, np.flatnonzero(PHASES), symmetry="D4")


def test_maps_that_leave_the_symmetry_or_the_axes_open():
    write_ang("a.ang")
    write_ang("b.ang", [(1, 32), (2, 43)])
    write_ctf("c.ctf", (7, 9))
    refused_here("nearest a.ang b.ang --phase 1", "b.ang", "--symmetry")
    refused_here("nearest a.ang b.ang --phase 2", "D6", "O", "--symmetry")
    refused_here("nearest c.ctf c.ctf --phase 1", "c.ctf", "--symmetry")
    refused_here("nearest a.ang c.ctf --phase 2 --symmetry O", "axes")
    assert answers("a.ang b.ang --phase 1 --symmetry D3")[:, 3].max() < 1e-14


@pytest.mark.parametrize(("name", "write"), [("a.ang", write_ang), ("a.ctf", write_ctf)])
def test_a_cut_map_is_refused(name, write):
    write(name)
    data = Path(name).read_bytes()
    for size in [*range(1, len(data) - 3, 13), data.rstrip().rindex(b"\n")]:
        Path(name).write_bytes(data[:size])
        refused_here(f"nearest {name} {name} --phase 1", name)


def test_a_real_map_of_steel(reference_data):
    path = reference_data / "poses/steel.ang"
    table = np.loadtxt(path, encoding="utf-8")
    np.save("b.npy", QUERIES.as_quat())
    ferrite = np.flatnonzero(table[:, 7] == 2)
    turns = Rotation.from_euler("ZXZ", table[:, :3])
    found = answers(f"{path} b.npy --phase 2")
    assert_nearest(found, turns, QUERIES, ferrite, symmetry="O")
