"""The filters on the lattice, which their default method would not take for small inputs."""

from functools import partial

from zono import image, lattice

gaussian_filter = partial(lattice.gaussian_filter, method="lattice")
gaussian_filter_backward = partial(lattice.gaussian_filter_backward, method="lattice")
bilateral = partial(image.bilateral, method="lattice")
