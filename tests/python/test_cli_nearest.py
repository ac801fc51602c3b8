"""`zono nearest`."""

from pathlib import Path

import numpy as np
import pytest

import reference_so3 as reference
from shell import fail, refused_here, run_here, succeed, zono_command

pytestmark = pytest.mark.usefixtures("folder")

STORED, QUERIES = reference.uniform(90, 0), reference.uniform(5, 1)


def assert_nearest(lines, k, **options):
    assert lines[0] == "query,rank,index,angle"
    table = reference.cdist(QUERIES, STORED, **options)
    expected = [np.arange(5).repeat(k), np.tile(np.arange(k), 5)]
    expected += [table.argsort()[:, :k].ravel(), np.sort(table)[:, :k].ravel()]
    np.testing.assert_allclose(np.loadtxt(lines[1:], delimiter=",").T, expected, rtol=0, atol=1e-14)


def test_printing(device):
    np.save("stored.npy", STORED)
    np.savetxt("queries.txt", QUERIES)
    text = succeed("stored.npy", "queries.txt", "--device", device, command="nearest", prints=True)
    assert_nearest(text.splitlines(), 1)


def test_names_count_before_the_option():
    columns = np.column_stack([np.arange(90), STORED[:, ::-1]])
    np.savetxt("stored.csv", columns, delimiter=",", header="time,QW,QZ,QY,QX", comments="")
    np.savetxt("queries.tsv", np.roll(QUERIES, 1, axis=1), delimiter="\t")
    options = ["-o", "out.csv", "-k", "1000", "--symmetry", "O", "--scalar-first"]
    succeed("stored.csv", "queries.tsv", *options, command="nearest")
    assert_nearest(Path("out.csv").read_text().splitlines(), 90, symmetry="O")


def test_refusals():
    Path("zero.csv").write_text("x,y,z,w\n0,0,0,1\n\n0,0,0,0\n")
    np.savetxt("wide.txt", np.ones((2, 5)))
    np.savetxt("good.txt", STORED)
    fail("good.txt", "zero.csv", naming=["zero.csv", "line 4"], command="nearest")
    fail("wide.txt", "good.txt", naming=["wide.txt", "four columns"], command="nearest")
    fail("good.txt", "good.txt", "--symmetry", "good.txt", naming=["no group"], command="nearest")
    assert zono_command("nearest", "good.txt", "good.txt", "--symmetry", "Q").returncode == 2


def save(name, header, columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("q_w,q_x,q_y,q_z", ""),
        ("orientation.w,orientation.x,orientation.y,orientation.z", ""),
        ("#q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []", ""),
        ("W_m (1),X_m,Y_m,Z_m", "--scalar-last"),
        ("w,x,y,z\n-,-,-,m", ""),
        ("# qw qx qy qz", ""),
        ("q0,q1,q2,q3", "--scalar-first"),
        ("0,1,2,3", "--header --scalar-first"),
    ],
)
def test_headers_give_the_order(header, options, capfd):
    save("stored.csv", header, [np.roll(STORED, 1, axis=1)])
    save("queries.csv", "x,y,z,w,qx,qy,qz,qw", [np.ones((5, 4)), 3 * QUERIES])
    run_here(f"nearest stored.csv queries.csv {options}")
    assert_nearest(capfd.readouterr().out.splitlines(), 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,phi1,Phi,phi2\n0,0,0,1", "--scalar-first or --scalar-last"),
        ("time,roll,pitch,yaw\n0,0,0,1", "time, roll, pitch, yaw"),
        ("x,y,z,angle\n0,0,0,1", "line 1 names"),
        ("name,q0,q1,q2,q3\nA,0,0,0,1", "q0, q1, q2, q3"),
        ("0,0,0,1\n1,10,20,30", "line 2 has the length 37.43"),
        ("0,0,0,1.02", "no unit quaternion"),
        ("ax,ay,az,aw,bx,by,bz,bw\n0,0,0,1,0,0,0,1", "several sets"),
        ("qx,qy,qz,qw,QW\n0,0,0,1,1", "several columns named qw"),
        ("qx qy qz qw\n7 0 0 0 1", "each of the 5 columns"),
        ("0,-1,0,0\n1,0,0,0\n0,0,1,0\n0,0,0,1", "pose matrices"),
    ],
)
def test_what_may_be_no_quaternions_is_refused(text, cause):
    Path("bad.csv").write_text(text)
    refused_here("nearest bad.csv bad.csv", "bad.csv", cause)


def test_pose_matrices_in_an_array_are_refused():
    np.save("poses.npy", [np.eye(4)] * 2)
    refused_here("nearest poses.npy poses.npy --scalar-first", "poses.npy", "pose matrices")


def test_names_come_last(capfd):
    Path("stored.csv").write_text("name,qx,qy,qz,qw\n#1,0,1,0,0\nB,0,0,1,0\n=C,1,0,0,0\n")
    Path("queries.csv").write_text("a,b,c,d\n1,0,0,0\n0,1,0,0\n")
    run_here("nearest stored.csv queries.csv --id name --scalar-last")
    assert capfd.readouterr().out.splitlines() == [
        "query,rank,index,angle,query_id,stored_id",
        "0,0,2,0.0,,'=C",
        "1,0,0,0.0,,#1",
    ]
    refused_here("nearest stored.csv stored.csv --id label", "stored.csv", "'label'")
    refused_here("nearest stored.csv stored.csv --id name -o out.npy", "out.npy")
