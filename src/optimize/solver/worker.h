// Drives the solver with a compiled objective, in one slot that takes problem after problem.
//
// Besides what job.h lists, the prelude defines:
//
// - ZONO_N, ZONO_P, ZONO_METHOD, ZONO_IS_BOUNDED: settings that are known when compiling.
// - zono_teams_with(condition): for how many of the problems that run in step it holds.
// - ZONO_QUORUM: so many of those start new problems together.
// - ZONO_NOT_UNROLLED stands before a loop.
// - ZONO_STAGES_WORKSPACE, ZONO_STAGES_DATA: whether those are copies, in faster memory.
// - zono_add(counter, amount): an atomic sum, which returns what the counter held.
// - zono_from_first_lane(number).
// - zono_Budget, zono_budget(amount), zono_spend(budget), zono_is_spent(budget).

/// Follows the user's text, which so cannot clash with any of our names.
ZONO_FUNCTION real zono_objective(const real* x, GLOBAL const real* data,
                                  GLOBAL const real* shared);

typedef struct {
  zono_Solver solver;
  unsigned slot;

  /// This lane's own.
  real* x;

  GLOBAL const real* data;
  GLOBAL real* data_stage;
} zono_Worker;

ZONO_FUNCTION void zono_find_data(zono_Worker* worker, const zono_Job* job) {
  GLOBAL const real* row =
      job->data + (zono_long)worker->solver.now.problem * job->settings.data_stride;
  worker->data = ZONO_STAGES_DATA ? worker->data_stage : row;
  for (int i = ZONO_LANE; ZONO_STAGES_DATA && i < ZONO_P; i += ZONO_LANES) {
    worker->data_stage[i] = row[i];
  }
}

ZONO_FUNCTION void zono_take_problem(zono_Worker* worker, const zono_Job* job) {
  zono_Solver* s = &worker->solver;
  const unsigned share = s->settings.share;
  unsigned problem = s->now.problem + 1;
  if (s->now.phase == ZONO_IDLE) {
    // The first share needs no queue.
    problem = worker->slot * (share == 0 ? 1 : share);
    s->now.last_of_share = share == 0 ? problem : problem + share - 1;
  } else if (share == 0) {
    problem = s->settings.problems;
  } else if (problem > s->now.last_of_share) {
    const unsigned queued = ZONO_LANE == 0 ? zono_add(job->counters + ZONO_QUEUE, share) : 0;
    problem = s->settings.slots * share + zono_from_first_lane(queued);
    s->now.last_of_share = problem + share - 1;
  }
  if (problem >= s->settings.problems) {
    s->now.phase = ZONO_RETIRED;
    return;
  }
  zono_begin(s, job, problem);
  zono_find_data(worker, job);
  zono_sync();
}

/// Returns whether all its variables are finite.
ZONO_FUNCTION bool zono_make_point(zono_Worker* worker, zono_Ray ray) {
  real zero = 0;  // Turns to NaN with any that is not.
  for (int i = 0; i < ZONO_N; ++i) {
    const real x = zono_variable(&worker->solver, ray, i);
    worker->x[i] = x;
    zero = zono_fma(x, 0, zero);
  }
  return zero == 0;
}

/// Returns whether it called the objective.
ZONO_FUNCTION bool zono_evaluate(zono_Worker* worker, const zono_Job* job, int point) {
  const zono_Solver* s = &worker->solver;
  const zono_Ray ray = zono_ray_to(s, point);
  // The usual ray gets a loop of its own, without the offset's loads.
  const bool is_finite = ray.offset > 0 || ZONO_IS_BOUNDED
                             ? zono_make_point(worker, ray)
                             : zono_make_point(worker, zono_ray(ray.axis, ray.length));
  zono_store_value(s, point,
                   is_finite ? zono_objective(worker->x, worker->data, job->shared) : INFINITY);
  return is_finite;
}

ZONO_FUNCTION void zono_serve_request(zono_Worker* worker, const zono_Job* job,
                                      zono_Budget* budget) {
  zono_Solver* s = &worker->solver;
  ZONO_NOT_UNROLLED
  for (; s->now.next_point < s->now.end_point; s->now.next_point += ZONO_LANES) {
    if (!zono_spend(budget)) {
      return;
    }
    const int point = s->now.next_point + ZONO_LANE;
    s->now.evaluations += zono_count(point < s->now.end_point && zono_wants(s, point) &&
                                     zono_evaluate(worker, job, point));
  }
  zono_advance(s, job);
}

/// Brent's steps are too short to look after the other problems between any two.
ZONO_FUNCTION void zono_take_turn(zono_Worker* worker, const zono_Job* job, zono_Budget* budget) {
  int steps_left = ZONO_METHOD == ZONO_BRENT ? 4 : 1;
  ZONO_NOT_UNROLLED
  do {
    zono_serve_request(worker, job, budget);
  } while (--steps_left > 0 && worker->solver.now.phase == ZONO_BRENT_STEP);
}

ZONO_FUNCTION GLOBAL real* zono_home(const zono_Job* job, unsigned slot) {
  return job->workspaces + (zono_long)slot * zono_workspace_size(&job->settings);
}

ZONO_FUNCTION void zono_resume(zono_Worker* worker, const zono_Job* job) {
  zono_Solver* s = &worker->solver;
  s->now = job->progress[worker->slot];
  if (zono_is_in_progress(s)) {
    const int size = ZONO_STAGES_WORKSPACE ? zono_workspace_size(&s->settings) : 0;
    ZONO_NOT_UNROLLED
    for (int i = ZONO_LANE; i < size; i += ZONO_LANES) {
      s->workspace[i] = zono_home(job, worker->slot)[i];
    }
    zono_find_data(worker, job);
  }
  zono_sync();
}

ZONO_FUNCTION void zono_suspend(const zono_Worker* worker, const zono_Job* job) {
  const zono_Solver* s = &worker->solver;
  const bool keeps_workspace = ZONO_STAGES_WORKSPACE && zono_is_in_progress(s);
  const int size = keeps_workspace ? zono_workspace_size(&s->settings) : 0;
  ZONO_NOT_UNROLLED
  for (int i = ZONO_LANE; i < size; i += ZONO_LANES) {
    zono_home(job, worker->slot)[i] = s->workspace[i];
  }
  if (ZONO_LANE == 0 && s->now.phase == ZONO_RETIRED) {
    job->progress[worker->slot].phase = ZONO_RETIRED;
  } else if (ZONO_LANE == 0) {
    const bool is_paused = zono_is_in_progress(s) && !zono_is_busy(s);
    job->progress[worker->slot] = s->now;
    zono_add(job->counters + (is_paused ? ZONO_PAUSED_SLOTS : ZONO_BUSY_SLOTS), 1);
  }
}

/// Turns settings into constants, from which the compiler works out all that depends on them.
ZONO_FUNCTION void zono_specialise(zono_Job* job) {
  job->settings.n = ZONO_N;
  job->settings.method = ZONO_METHOD;
  job->settings.is_bounded = ZONO_IS_BOUNDED;
}

/// Works until the slot has nothing left to do or the budget is spent.
ZONO_FUNCTION void zono_work(const zono_Job* job, unsigned slot, zono_Vector workspace, real* x,
                             GLOBAL real* data_stage) {
  zono_Worker worker = {{job->settings, {0}, workspace}, slot, x, data_stage, data_stage};
  zono_Solver* s = &worker.solver;
  if (slot >= job->settings.slots) {
    s->now.phase = ZONO_RETIRED;
  } else if (job->settings.is_resumed != 0) {
    zono_resume(&worker, job);
  }
  zono_Budget budget = zono_budget(job->settings.budget);
  while (!zono_is_spent(&budget)) {
    const bool is_free = s->now.phase == ZONO_IDLE || s->now.phase == ZONO_FINISHED;
    const int free_teams = zono_teams_with(is_free);
    const int busy_teams = zono_teams_with(zono_is_busy(s));
    if (free_teams + busy_teams == 0) {
      break;
    }
    if (is_free && (free_teams >= ZONO_QUORUM || busy_teams == 0)) {
      zono_take_problem(&worker, job);
    }
    // The others wait while a team is on a line, which keeps all in the same phase.
    const bool is_short = s->now.phase == ZONO_ON_LINE || s->now.phase == ZONO_STARTING;
    const int short_teams = zono_teams_with(zono_is_busy(s) && is_short);
    if (zono_is_busy(s) && (is_short || short_teams == 0)) {
      zono_take_turn(&worker, job, &budget);
    }
  }
  if (slot < job->settings.slots) {
    zono_suspend(&worker, job);
  }
}
