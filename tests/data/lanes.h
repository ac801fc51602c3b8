// Lets the host run the solver as a GPU does, with several lanes to a problem. They are coroutines:
// each runs to its next barrier before another starts, so a missing barrier changes the result in
// one of the two orders.

#include <stdlib.h>
#include <ucontext.h>

#include <functional>
#include <memory>

#define ZONO_LANES 4
#define ZONO_LANE (zono_team->lane)

struct zono_Team {
  std::function<void()> work;
  ucontext_t scheduler;
  ucontext_t lanes[ZONO_LANES];
  char stacks[ZONO_LANES][1 << 16];
  int lane;
  int finished;
  unsigned running_sum;
  unsigned sum;
};

static thread_local zono_Team* zono_team;

static unsigned zono_sum_of_lanes(unsigned number) {
  zono_team->running_sum += number;
  swapcontext(&zono_team->lanes[ZONO_LANE], &zono_team->scheduler);
  return zono_team->sum;
}

static void zono_sync() { zono_sum_of_lanes(0); }
static int zono_count(bool condition) { return zono_sum_of_lanes(condition); }

static unsigned zono_from_first_lane(unsigned number) {
  return zono_sum_of_lanes(ZONO_LANE == 0 ? number : 0);
}

static void zono_run_lane() {
  zono_team->work();
  ++zono_team->finished;
}

static void zono_run_team(std::function<void()> work) {
  const std::unique_ptr<zono_Team> team(new zono_Team);
  zono_team = team.get();
  team->work = work;
  team->finished = 0;
  for (int lane = 0; lane < ZONO_LANES; ++lane) {
    ucontext_t* context = &team->lanes[lane];
    getcontext(context);
    context->uc_stack.ss_sp = team->stacks[lane];
    context->uc_stack.ss_size = sizeof(team->stacks[lane]);
    context->uc_link = &team->scheduler;
    makecontext(context, zono_run_lane, 0);
  }
  while (team->finished == 0) {
    team->running_sum = 0;
    for (int turn = 0; turn < ZONO_LANES; ++turn) {
      team->lane = ZONO_LANES_FALL ? ZONO_LANES - 1 - turn : turn;
      swapcontext(&team->scheduler, &team->lanes[team->lane]);
    }
    team->sum = team->running_sum;
  }
  // The others wait at a barrier that these never reach, which would hang a GPU.
  if (team->finished < ZONO_LANES) {
    abort();
  }
}
