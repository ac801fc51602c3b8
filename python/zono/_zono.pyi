from collections.abc import Sequence
from typing import Any

def version() -> str: ...
def built_with_cuda() -> bool: ...
def describe_cuda() -> list[str]: ...
def devices() -> list[str]: ...
def opencl_devices() -> list[str]: ...
def describe(arg: str, /) -> str: ...
def choose_device(home: str, asked: str | None) -> str: ...
def num_threads() -> int: ...
def set_num_threads(arg: int, /) -> None: ...
def empty_cache() -> None: ...
def require_room(arg: float, /) -> None: ...
def set_library_folders(arg: Sequence[str], /) -> None: ...
def raise_deferred() -> None: ...
def exchange_deferring(arg: bool, /) -> bool: ...
def count_waits() -> int: ...

MAX_MEMBERS: int = 1000

def explain_alignment(arg0: int, arg1: float, arg2: float, /) -> str: ...
def white_of(arg0: float, arg1: float, /) -> float: ...
def fill_grid(out: object) -> None: ...

class Object:
    def __init__(self) -> None: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...
    @precision.setter
    def precision(self, arg: str, /) -> None: ...

class Slot:
    @property
    def name(self) -> str: ...
    @property
    def parameter(self) -> int: ...
    @property
    def is_optional(self) -> bool: ...
    @property
    def type(self) -> str: ...

class Option:
    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def is_optional(self) -> bool: ...
    @property
    def least(self) -> int: ...
    @property
    def most(self) -> int: ...
    @property
    def choices(self) -> list[str]: ...

class Entry:
    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def operands(self) -> list[Slot]: ...
    @property
    def results(self) -> list[Slot]: ...
    @property
    def options(self) -> list[Option]: ...
    @property
    def is_planned(self) -> bool: ...
    @property
    def returns_number(self) -> bool: ...
    @property
    def waits(self) -> bool: ...
    @property
    def varies_on_gpu(self) -> bool: ...
    @property
    def has_traits(self) -> bool: ...
    @property
    def linear(self) -> int | None: ...
    @property
    def linear_beside(self) -> int | None: ...
    @property
    def is_backward(self) -> bool: ...
    def plain_options(self, arg: tuple[Any, ...], /) -> list[Any]: ...
    def plan_shapes(self, arg: tuple[Any, ...], /) -> tuple[Any, ...]: ...
    def plan_batch(self, arg: tuple[Any, ...], /) -> tuple[Any, ...]: ...
    def plan_traits(self, arg: tuple[Any, ...], /) -> tuple[bool, bool]: ...
    def wanted_if_plain(self, arg: tuple[Any, ...], /) -> int | None: ...
    def train(
        self, arguments: tuple[Any, ...], tape: Object | None = None, wanted: int = 0
    ) -> Any: ...

def gaussian_filter(
    values: object,
    positions: object,
    queries: object,
    normalize: bool,
    position_gradient: str,
    scale: float | None,
    method: str,
    device: str | None,
    /,
) -> Any: ...
def gaussian_filter_backward(
    values: object,
    positions: object,
    queries: object,
    grad: object,
    normalize: bool,
    position_gradient: str,
    scale: float | None,
    method: str,
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def lattice_build(positions: object, support: object, device: str | None, /) -> Any: ...
def lattice_num_vertices(lattice: Object, /) -> Any: ...
def lattice_filter(lattice: Object, values: object, queries: object, normalize: bool, /) -> Any: ...
def lattice_filter_backward(
    lattice: Object, values: object, queries: object, grad: object, normalize: bool, wanted: int, /
) -> Any: ...
def decompose(matrices: object, packed: bool, device: str | None, /) -> Any: ...
def decompose_backward(
    matrices: object, grad: object, packed: bool, device: str | None, wanted: int, /
) -> Any: ...
def reduce(matrices: object, packed: bool, device: str | None, /) -> Any: ...
def reconstruct(weights: object, offsets: object, device: str | None, /) -> Any: ...
def sparse_read(
    A: object,
    outer: object,
    inner: object,
    format: str,
    size: int,
    triangle: str,
    device: str | None,
    /,
) -> Any: ...
def analysis_read(
    analysis: Object,
    A: object,
    outer: object,
    inner: object,
    format: str,
    size: int,
    triangle: str,
    /,
) -> Any: ...
def analysis_fill(analysis: Object, values: object, /) -> Any: ...
def sparse_entry_gradients(
    d_b: object,
    X: object,
    outer: object,
    inner: object,
    format: str,
    size: int,
    triangle: str,
    device: str | None,
    /,
) -> Any: ...
def sparse_solve(
    A: Object, B: object, x0: object, method: str, grid: Sequence[int], rtol: float | None, /
) -> Any: ...
def sparse_solve_backward(
    A: Object,
    B: object,
    x0: object,
    grad: object,
    method: str,
    grid: Sequence[int],
    rtol: float | None,
    wanted: int,
    /,
) -> Any: ...
def analysis_build(
    outer: object,
    inner: object,
    permutation: object,
    format: str,
    size: int,
    triangle: str,
    ordering: str,
    grid: Sequence[int],
    device: str | None,
    /,
) -> Any: ...
def analysis_num_entries(analysis: Object, /) -> Any: ...
def analysis_permutation(analysis: Object, like: object, /) -> Any: ...
def analysis_pattern(analysis: Object, like: object, /) -> Any: ...
def factor_build(
    A: Object,
    permutation: object,
    ordering: str,
    grid: Sequence[int],
    decomposition: str,
    check: bool,
    /,
) -> Any: ...
def analysis_factor(analysis: Object, A: Object, decomposition: str, check: bool, /) -> Any: ...
def factor_refactor(factor: Object, A: Object, /) -> Any: ...
def factor_analysis(factor: Object, /) -> Any: ...
def factor_revision(factor: Object, /) -> Any: ...
def factor_solve(factor: Object, B: object, half: str, revision: int, /) -> Any: ...
def factor_solve_backward(
    factor: Object, B: object, grad: object, half: str, revision: int, wanted: int, /
) -> Any: ...
def factor_entry_gradients(
    factor: Object,
    d_b: object,
    X: object,
    outer: object,
    inner: object,
    format: str,
    size: int,
    triangle: str,
    /,
) -> Any: ...
def factor_logdet_gradients(
    factor: Object,
    grad: object,
    outer: object,
    inner: object,
    format: str,
    size: int,
    triangle: str,
    /,
) -> Any: ...
def factor_logdet(factor: Object, /) -> Any: ...
def factor_logdets(factor: Object, like: object, /) -> Any: ...
def factor_failed(factor: Object, like: object, /) -> Any: ...
def factor_lower(factor: Object, like: object, /) -> Any: ...
def factor_matrix(factor: Object, like: object, /) -> Any: ...
def factor_inverse_diagonal(factor: Object, like: object, /) -> Any: ...
def factor_inverse_entries(
    factor: Object, like: object, rows: object, columns: object, /
) -> Any: ...
def so3_distance(
    p: object,
    q: object,
    group: str | None,
    members: float | Sequence[float],
    other_group: str | None,
    other_members: float | Sequence[float],
    symmetry_side: str,
    scalar_first: bool,
    metric: str,
    device: str | None,
    /,
) -> Any: ...
def so3_distance_backward(
    p: object,
    q: object,
    grad: object,
    group: str | None,
    members: float | Sequence[float],
    other_group: str | None,
    other_members: float | Sequence[float],
    symmetry_side: str,
    scalar_first: bool,
    metric: str,
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def so3_cdist(
    p: object,
    q: object,
    group: str | None,
    members: float | Sequence[float],
    other_group: str | None,
    other_members: float | Sequence[float],
    symmetry_side: str,
    scalar_first: bool,
    metric: str,
    device: str | None,
    /,
) -> Any: ...
def so3_box_distance(
    q: object, lower: object, upper: object, metric: str, device: str | None, /
) -> Any: ...
def so3_child_distances(
    q: object, lower: object, upper: object, metric: str, device: str | None, /
) -> Any: ...
def so3_from_matrix(matrices: object, scalar_first: bool, device: str | None, /) -> Any: ...
def so3_from_euler(
    angles: object, axes: str, degrees: bool, scalar_first: bool, device: str | None, /
) -> Any: ...
def so3_relative(p: object, q: object, scalar_first: bool, device: str | None, /) -> Any: ...
def index_build(
    rotations: object,
    group: str | None,
    members: float | Sequence[float],
    other_group: str | None,
    other_members: float | Sequence[float],
    symmetry_side: str,
    scalar_first: bool,
    device: str | None,
    /,
) -> Any: ...
def index_restore(
    rows: object,
    group: str | None,
    members: float | Sequence[float],
    other_group: str | None,
    other_members: float | Sequence[float],
    symmetry_side: str,
    scalar_first: bool,
    device: str | None,
    /,
) -> Any: ...
def index_save(index: Object, /) -> Any: ...
def index_size(index: Object, /) -> Any: ...
def index_add(index: Object, rotations: object, /) -> Any: ...
def index_query(index: Object, q: object, k: int, /) -> Any: ...
def index_query_radius(index: Object, q: object, radius: float, /) -> Any: ...
def minimize(
    x0: object,
    data: object,
    shared: object,
    lower: object,
    upper: object,
    method: str,
    xtol: float | None,
    ftol: float | None,
    maxiter: int | None,
    target: float | None,
    beta: float,
    q: float,
    starts: int,
    opencl_device: int | None,
    source: str,
    program: str,
    constants: float | Sequence[float],
    device: str | None,
    /,
) -> Any: ...
def search_start(
    x0: object,
    data: object,
    shared: object,
    lower: object,
    upper: object,
    method: str,
    xtol: float | None,
    ftol: float | None,
    maxiter: int | None,
    target: float | None,
    beta: float,
    q: float,
    starts: int,
    opencl_device: int | None,
    is_stepwise: bool,
    device: str | None,
    /,
) -> Any: ...
def search_run(
    search: Object, source: str, program: str, constants: float | Sequence[float], /
) -> Any: ...
def search_ask(search: Object, like: object, /) -> Any: ...
def search_tell(search: Object, values: object, /) -> Any: ...
def search_resume(search: Object, /) -> Any: ...
def search_record(search: Object, /) -> Any: ...
def search_read(search: Object, like: object, /) -> Any: ...
def search_history(search: Object, like: object, /) -> Any: ...
def curve_fit(
    ydata: object,
    p0: object,
    xdata: object,
    own_xdata: object,
    known: object,
    sigma: object,
    lower: object,
    upper: object,
    constants: object,
    program: str,
    loss: str,
    f_scale: float,
    absolute_sigma: bool,
    starts: int,
    xtol: float | None,
    ftol: float | None,
    maxiter: int | None,
    device: str | None,
    /,
) -> Any: ...
def curve_fit_fitted(
    ydata: object,
    p0: object,
    xdata: object,
    own_xdata: object,
    known: object,
    sigma: object,
    lower: object,
    upper: object,
    constants: object,
    x: object,
    fun: object,
    status: object,
    program: str,
    loss: str,
    f_scale: float,
    device: str | None,
    /,
) -> Any: ...
def curve_fit_fitted_backward(
    ydata: object,
    p0: object,
    xdata: object,
    own_xdata: object,
    known: object,
    sigma: object,
    lower: object,
    upper: object,
    constants: object,
    x: object,
    fun: object,
    status: object,
    grad: object,
    program: str,
    loss: str,
    f_scale: float,
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def bilateral(
    image: object,
    guide: object,
    weights: object,
    learnt_sigma_space: object,
    learnt_sigma_range: object,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float],
    method: str,
    radius: float | Sequence[float] | None,
    channel_axis: int | None,
    spatial_ndim: int | None,
    origin: float | Sequence[float],
    device: str | None,
    /,
) -> Any: ...
def bilateral_backward(
    image: object,
    guide: object,
    weights: object,
    learnt_sigma_space: object,
    learnt_sigma_range: object,
    grad: object,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float],
    method: str,
    radius: float | Sequence[float] | None,
    channel_axis: int | None,
    spatial_ndim: int | None,
    origin: float | Sequence[float],
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def bilateral_halo(
    spatial_ndim: int | None,
    guide_channels: int,
    sigma_space: float | Sequence[float],
    method: str,
    radius: float | Sequence[float] | None,
    device: str | None,
    /,
) -> Any: ...
def dense_crf(
    probabilities: object,
    image: object,
    compatibility: object,
    learnt_sigma_smooth: object,
    learnt_weight_smooth: object,
    learnt_sigma_space: object,
    learnt_sigma_range: object,
    learnt_weight: object,
    sigma_smooth: float | Sequence[float],
    weight_smooth: float,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float] | None,
    weight: float,
    logits: bool,
    iterations: int,
    spatial_ndim: int,
    channel_axis: int,
    device: str | None,
    /,
) -> Any: ...
def dense_crf_backward(
    probabilities: object,
    image: object,
    compatibility: object,
    learnt_sigma_smooth: object,
    learnt_weight_smooth: object,
    learnt_sigma_space: object,
    learnt_sigma_range: object,
    learnt_weight: object,
    grad: object,
    sigma_smooth: float | Sequence[float],
    weight_smooth: float,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float] | None,
    weight: float,
    logits: bool,
    iterations: int,
    spatial_ndim: int,
    channel_axis: int,
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def photo_smooth(
    stylized: object,
    content: object,
    lam: float,
    content_scale: float | None,
    device: str | None,
    /,
) -> Any: ...
def matte(
    image: object,
    trimap: object,
    foreground: float,
    background: float,
    image_scale: float | None,
    trimap_scale: float,
    device: str | None,
    /,
) -> Any: ...
def foreground(image: object, alpha: object, alpha_scale: float, device: str | None, /) -> Any: ...
def diffuse(
    image: object,
    tensors: object,
    time: float,
    scheme: str,
    spacing: float | Sequence[float],
    device: str | None,
    /,
) -> Any: ...
def enhance(
    image: object,
    present: object,
    kind: str,
    time: float,
    updates: int,
    sigma: float,
    rho: float,
    contrast: float,
    alpha: float,
    channel_axis: int | None,
    spacing: float | Sequence[float],
    device: str | None,
    /,
) -> Any: ...
def meanfield_create(points: int, labels: int, device: str | None, /) -> Any: ...
def meanfield_with_unary(model: Object, unary: object, /) -> Any: ...
def meanfield_with_term(
    model: Object,
    features: object,
    compat: object,
    weight: float,
    normalization: str,
    scale: float | None,
    /,
) -> Any: ...
def meanfield_with_pixel_term(
    model: Object,
    rgbim: object,
    compat: object,
    weight: float,
    normalization: str,
    scale: float | None,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float],
    /,
) -> Any: ...
def meanfield_infer(model: Object, like: object, niter: int, /) -> Any: ...
def meanfield_step(model: Object, Q: object, /) -> Any: ...
def meanfield_divergence(model: Object, Q: object, /) -> Any: ...
def geodesic_distance(
    metric: object,
    sources: object,
    mask: object,
    walls: object,
    source_values: object,
    drift: object,
    at: object,
    spacing: float | Sequence[float],
    order: int,
    periodic: Sequence[int],
    limit: float,
    spatial_ndim: int | None,
    return_nearest: bool,
    device: str | None,
    /,
) -> Any: ...
def geodesic_distance_backward(
    metric: object,
    sources: object,
    mask: object,
    walls: object,
    source_values: object,
    drift: object,
    at: object,
    grad: object,
    spacing: float | Sequence[float],
    order: int,
    periodic: Sequence[int],
    limit: float,
    spatial_ndim: int | None,
    return_nearest: bool,
    device: str | None,
    wanted: int,
    /,
) -> Any: ...
def geodesic_signed_distance(
    level: object,
    metric: object,
    walls: object,
    extend: object,
    spacing: float | Sequence[float],
    order: int,
    periodic: Sequence[int],
    limit: float,
    spatial_ndim: int | None,
    device: str | None,
    /,
) -> Any: ...
def geodesic_paths(
    distance: object,
    metric: object,
    tips: object,
    sources: object,
    mask: object,
    drift: object,
    spacing: float | Sequence[float],
    periodic: Sequence[int],
    device: str | None,
    /,
) -> Any: ...
def align_rigid(
    source: object, target: object, sigma: float | None, check: bool, device: str | None, /
) -> Any: ...
def align_refine(
    source: object,
    target: object,
    initial: object,
    sigma: float | None,
    check: bool,
    device: str | None,
    /,
) -> Any: ...
def cloud_build(points: object, device: str | None, /) -> Any: ...
def cloud_align(
    source: object,
    like: object,
    cloud: Object,
    initial: object,
    sigma: float | None,
    check: bool,
    /,
) -> Any: ...
def se3_distance(
    p: object,
    p_matrices: object,
    q: object,
    q_matrices: object,
    group: str | None,
    members: float | Sequence[float],
    weight: float,
    scalar_first: bool,
    device: str | None,
    /,
) -> Any: ...
def se3_index_build(
    poses: object,
    group: str | None,
    members: float | Sequence[float],
    weight: float,
    scalar_first: bool,
    device: str | None,
    /,
) -> Any: ...
def se3_index_restore(
    rows: object,
    group: str | None,
    members: float | Sequence[float],
    weight: float,
    scalar_first: bool,
    device: str | None,
    /,
) -> Any: ...
def se3_index_save(index: Object, /) -> Any: ...
def se3_index_size(index: Object, /) -> Any: ...
def se3_index_add(index: Object, poses: object, /) -> Any: ...
def se3_index_query(index: Object, q: object, k: int, /) -> Any: ...
def se3_index_query_radius(index: Object, q: object, radius: float, /) -> Any: ...
def entries() -> list[Entry]: ...
def connect(arg0: object, arg1: object, arg2: object, arg3: object, /) -> None: ...
def query_row(index: Object, q: object, k: int) -> tuple[Any, Any] | None: ...
def add_row(index: Object, rotation: object | None) -> bool: ...
def xla_handler(arg: bool, /) -> object: ...
