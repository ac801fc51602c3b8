"""`zono align` on PCD and LAS, with a guess, and when it cannot trust a pose."""

import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference_align as reference
import shell
from test_cli_align import TRANSFORM, moved, ply, read_points
from zono.cli.conduct import Failure

laspy, lzf = pytest.importorskip("laspy"), pytest.importorskip("lzf")

pytestmark = pytest.mark.usefixtures("folder")

ENCODINGS = ["ascii", "binary", "binary_compressed"]
RECORD = [
    ("ring", "<u2"),
    *((name, "<f4") for name in ("z", "y", "x")),
    ("pad", "u1", (3,)),
    *((f"normal_{axis}", "<f4") for axis in "xyz"),
    ("rgb", "<f4"),
    ("histogram", "<i1", (5,)),
    ("time", "<u8"),
]


def records(rng):
    rows = np.zeros(12, RECORD)
    for name in rows.dtype.names:
        rows[name] = rng.integers(1, 100, rows[name].shape)
    rows["time"] += 2**63
    rows["rgb"] = (0x102030 + np.arange(12, dtype="u4")).view("f4")
    rows["x"][5] = np.nan
    return rows


def columns_of(rows, pattern="{}"):
    return np.stack([rows[pattern.format(axis)] for axis in "xyz"], axis=1)


def pcd(rows, encoding, stores_padding=True):
    types = [rows.dtype[name] for name in rows.dtype.names]
    header = [
        "# Ångström's scanner\nVERSION 0.7",
        "FIELDS " + " ".join(rows.dtype.names).replace("pad", "_"),
        "SIZE " + " ".join(str(each.base.itemsize) for each in types),
        "TYPE " + " ".join(each.base.kind.upper() for each in types),
        "COUNT " + " ".join(str(each.itemsize // each.base.itemsize) for each in types),
        f"WIDTH {len(rows) // 3}\nHEIGHT 3\nVIEWPOINT 1 0 0 0 1 0 0\nPOINTS {len(rows)}",
        f"DATA {encoding}\n",
    ]
    fields = [rows[name] for name in rows.dtype.names if stores_padding or name != "pad"]
    if encoding == "ascii":
        words = np.hstack([values.reshape(len(rows), -1).astype(str) for values in fields])
        body = "".join(" ".join(line) + "\n" for line in words).encode()
    elif encoding == "binary":
        body = rows.tobytes() + bytes(50)
    else:
        plain = b"".join(values.tobytes() for values in fields)
        packed = lzf.compress(plain, 2 * len(plain))
        body = struct.pack("<II", len(packed), len(plain)) + packed
    return "\n".join(header).encode() + body


def moved_records(rows):
    expected, is_there = rows.copy(), np.isfinite(rows["x"])
    expected["x"][is_there], expected["y"][is_there] = (
        10 - rows["y"][is_there],
        20 + rows["x"][is_there],
    )
    expected["z"][is_there] += 30.5
    expected["normal_x"], expected["normal_y"] = -rows["normal_y"], rows["normal_x"]
    return expected


def without_viewpoint(data):
    before, _, rest = data.partition(b"VIEWPOINT")
    numbers, _, after = rest.partition(b"\n")
    return before + after, np.array(numbers.split(), float)


@pytest.mark.parametrize("stores_padding", [True, False])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pcd_keeps_all_but_places_normals_and_viewpoint(encoding, stores_padding, rng):
    rows = records(rng)
    written, viewpoint = without_viewpoint(
        moved("a.pcd", pcd(rows, encoding, stores_padding), "b.pcd")
    )
    assert written == without_viewpoint(pcd(moved_records(rows), encoding, stores_padding))[0]
    np.testing.assert_array_equal(read_points(Path("a.pcd")), np.delete(columns_of(rows), 5, 0))
    np.testing.assert_allclose(viewpoint[:3], [10, 21, 30.5])
    turn = Rotation.from_quat(viewpoint[3:], scalar_first=True).as_matrix()
    np.testing.assert_allclose(turn, TRANSFORM[:3, :3] @ np.diag([1, -1, -1]), atol=1e-15)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_far_places_become_doubles(encoding, rng):
    rows, far = records(rng), np.eye(4)
    far[:3, 3] = 4_000_000.1
    Path("b.pcd").write_bytes(moved("a.pcd", pcd(rows, encoding), "b.pcd", far))
    assert b"SIZE 2 8 8 8 1 4" in Path("b.pcd").read_bytes()
    np.testing.assert_array_equal(
        read_points(Path("b.pcd")), read_points(Path("a.pcd")) + 4_000_000.1
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_cut_or_miscounted_pcd_is_refused(encoding, rng):
    data = pcd(records(rng), encoding)
    cuts = [data[:size] for size in range(1, len(data) - 55, 7)]
    edits = [(b"POINTS 12", b"POINTS 13"), (b"SIZE 2", b"SIZE 3"), (b" 5 1\n", b" 99999999999 1\n")]
    for bad in cuts + [data.replace(*edit) for edit in edits]:
        Path("bad.pcd").write_bytes(bad)
        with pytest.raises(Failure, match=r"bad\.pcd"):
            read_points(Path("bad.pcd"))


def test_normals_and_colours_pass_between_pcd_and_ply(rng, capsys):
    rows = records(rng)
    text = moved("a.pcd", pcd(rows, "binary"), "b.ply")
    assert capsys.readouterr().err.endswith("a.pcd: ring, histogram, time\n")
    assert text.splitlines()[-1].split()[-3:] == [b"16", b"32", b"59"]
    header, _, body = moved("b.ply", text, "c.pcd", np.eye(4)).partition(b"DATA binary\n")
    names = ["x", "y", "z", "normal_x", "normal_y", "normal_z", "rgb"]
    assert f"FIELDS {' '.join(names)}\n".encode() in header
    expected = np.stack([moved_records(rows)[name] for name in names], axis=1)
    np.testing.assert_array_equal(np.frombuffer(body, "<f4").reshape(12, 7), expected)


def write_las(name, points, version="1.4", system=None):
    header = laspy.LasHeader(point_format=7 if version == "1.4" else 3, version=version)
    header.scales, header.offsets = [1e-3, 2e-3, 5e-4], points[0].round()
    header.add_extra_dims([laspy.ExtraBytesParams(f"Normal{axis}", "f4") for axis in "XYZ"])
    header.vlrs.append(laspy.VLR("surveyor", 7, record_data=b"notes"))
    if system is not None:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(system))
    las = laspy.LasData(header)
    las.xyz = points
    las.intensity = las.gps_time = np.arange(len(points))
    las.red, las.NormalX = np.full(len(points), 200 * 257), np.ones(len(points))
    if version == "1.4":
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("surveyor", 8, record_data=bytes(99))])
    las.write(name)
    return laspy.read(name)


@pytest.mark.parametrize(
    ("source", "version", "target", "output"),
    [("a.las", "1.4", "b.laz", "c.laz"), ("a.laz", "1.2", "b.npy", "c.las")],
)
def test_las_keeps_its_scales_and_takes_the_targets_system(source, version, target, output, capfd):
    pair = reference.synthetic_pair(0)
    old = write_las(source, 20 * pair.source, version, "the source's")
    goal = 20 * pair.target + [5e5, 6e6, 100]
    np.save(target, goal) if target == "b.npy" else write_las(target, goal, system="the target's")
    shell.run_here(f"align {source} {target} -o {output} --device cpu")
    transform, new = np.loadtxt(capfd.readouterr().out.splitlines()), laspy.read(output)
    assert new.header.are_points_compressed == (output == "c.laz")
    assert (new.header.version, new.point_format) == (old.header.version, old.point_format)
    np.testing.assert_array_equal(new.header.scales, old.header.scales)
    assert (
        abs(new.xyz - old.xyz @ transform[:3, :3].T - transform[:3, 3]) < 0.501 * new.header.scales
    ).all()
    np.testing.assert_allclose(new.header.maxs, new.xyz.max(axis=0))
    np.testing.assert_allclose(new.NormalY, transform[1, 0], 1e-6)
    for name in ("intensity", "gps_time", "red"):
        np.testing.assert_array_equal(new[name], old[name])
    systems = [record.string for record in new.vlrs.get("WktCoordinateSystemVlr")]
    assert systems == ["the target's"] * (target != "b.npy")
    assert new.vlrs.get_by_id("surveyor")[0].record_data == b"notes"
    assert len(new.evlrs or ()) == (version == "1.4")


def test_las_gives_its_colours_to_ply_but_is_not_written_from_it(rng, capsys):
    write_las("a.las", rng.random((5, 3)))
    text = moved("a.las", Path("a.las").read_bytes(), "b.ply")
    assert text.splitlines()[-1].split()[-6:] == b"0.0 1.0 0.0 200 0 0".split()
    assert capsys.readouterr().err.endswith("a.las: intensity, gps_time\n")
    Path("b.ply").write_bytes(ply())
    shell.refused_here("align b.ply a.las -o c.las", "c.las", "only from LAS")


@pytest.mark.parametrize("version", ["1.2", "1.4"])
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_cut_or_miscounted_las_is_refused(name, version, rng):
    write_las(name, rng.random((40, 3)), version)
    data = Path(name).read_bytes()
    cuts = [data[:size] for size in range(1, len(data) - 8, 23)]
    for bad in [*cuts, data[:100] + b"\xff" * 4 + data[104:]]:
        Path(name).write_bytes(bad)
        with pytest.raises(Failure, match=name):
            read_points(Path(name))


def test_a_refusal_leaves_no_result_unless_it_is_made_a_warning(rng):
    for name in ("a.npy", "b.npy"):
        np.save(name, reference.bare("plane", rng))
    files = "a.npy", "b.npy", "-o", "c.npy"
    shell.fail(*files, naming=["a.npy", "sliding", "--no-check"], command="align")
    assert not Path("c.npy").exists()
    printed = shell.succeed(*files, "--no-check", command="align", warning="sliding", prints=True)
    assert np.loadtxt(printed.splitlines()).shape == (4, 4)
    assert Path("c.npy").exists()


@pytest.mark.parametrize("initial", ["identity", "guess.txt", "guess.npy"])
def test_a_guess_settles_a_bare_box(initial, device, rng, capfd):
    truth = np.eye(4) if initial == "identity" else TRANSFORM
    np.save("a.npy", reference.bare("box", rng))
    np.save("b.npy", reference.bare("box", rng) @ truth[:3, :3].T + truth[:3, 3] + 0.03)
    np.save("guess.npy", truth)
    np.savetxt("guess.txt", truth, "%g")
    shell.run_here(f"align a.npy b.npy --initial {initial} --device {device}")
    found = np.loadtxt(capfd.readouterr().out.splitlines())
    np.testing.assert_allclose(found - truth, np.outer([1, 1, 1, 0], [0, 0, 0, 0.03]), atol=2e-3)


@pytest.mark.parametrize("guess", [np.eye(3), 2 * np.eye(4), TRANSFORM.T])
def test_a_bad_guess_is_blamed(guess):
    np.save("a.npy", np.eye(3))
    np.savetxt("guess.txt", guess)
    shell.refused_here("align a.npy a.npy --initial guess.txt", "guess.txt", "initial")
