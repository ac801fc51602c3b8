#pragma once

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/errors.hpp"
#include "zono/image.hpp"
#include "zono/lattice.hpp"
#include "zono/mean_field.hpp"
#include "zono/optimize.hpp"
#include "zono/so3.hpp"
#include "zono/sparse.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"
#include "zono/voronoi.hpp"
