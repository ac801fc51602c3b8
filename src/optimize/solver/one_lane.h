// The part of the prelude for a device on which each problem has one thread, in step with no other.

#define ZONO_LANE 0
#define ZONO_LANES 1
#define ZONO_HOLDS_VECTORS 0
#define ZONO_INTERLEAVES_AXES 0
#define ZONO_IS_LONE_LANE 0
#define ZONO_QUORUM 1
#define ZONO_STAGES_DATA 0
#define ZONO_UNROLLED_IF_HELD

ZONO_FUNCTION void zono_sync() {}
ZONO_FUNCTION int zono_count(bool condition) { return condition ? 1 : 0; }
ZONO_FUNCTION int zono_teams_with(bool condition) { return condition ? 1 : 0; }
ZONO_FUNCTION unsigned zono_from_first_lane(unsigned number) { return number; }

ZONO_FUNCTION real zono_quotient(real a, real b) { return a / b; }
ZONO_FUNCTION real zono_rough_inverse(real a) { return 1 / a; }
ZONO_FUNCTION real zono_rough_root(real a) { return sqrt(a); }
ZONO_FUNCTION real zono_rough_max(real a, real b) { return b > a ? b : a; }

/// In evaluations.
typedef int zono_Budget;  // NOLINT(modernize-use-using): this is C.

ZONO_FUNCTION zono_Budget zono_budget(int amount) { return amount; }
ZONO_FUNCTION bool zono_spend(zono_Budget* budget) { return (*budget)-- > 0; }
ZONO_FUNCTION bool zono_spend_between_requests(zono_Budget* budget) { return zono_spend(budget); }
ZONO_FUNCTION bool zono_is_spent(const zono_Budget* budget) { return *budget <= 0; }
