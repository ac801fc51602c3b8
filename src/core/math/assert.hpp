#pragma once

#include <cassert>

/// States an invariant, on either device. Only `make sanitize` checks it, so a user's mistake needs
/// an exception instead.
#ifdef ZONO_ASSERTIONS
#define ZONO_ASSERT(condition) assert(condition)
#else
#define ZONO_ASSERT(condition) static_cast<void>(0)
#endif
