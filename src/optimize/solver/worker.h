// Drives the solver with a compiled objective, in one slot that takes problem after problem.
//
// Besides what job.h lists, the prelude defines:
//
// - ZONO_N, ZONO_P, ZONO_METHOD, ZONO_IS_BOUNDED: settings that are known when compiling.
// - zono_teams_with(condition): for how many of the problems that run in step it holds.
// - ZONO_QUORUM: so many of those start new problems together.
// - ZONO_IS_LONE_LANE: whether a problem has one lane, with few others to hide its waits.
// - ZONO_NOT_UNROLLED stands before a loop.
// - ZONO_STAGES_WORKSPACE, ZONO_STAGES_DATA: whether those are copies, in faster memory.
// - zono_add(counter, amount): an atomic sum, which returns what the counter held.
// - zono_from_first_lane(number).
// - zono_Budget, zono_budget(amount), zono_spend(budget), zono_is_spent(budget).
// - zono_spend_between_requests(budget), for a problem that has one lane.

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

// A GPU keeps each load behind the store before it, so loads from afar go in batches.
#if ZONO_LANES > 1 && !ZONO_STAGES_WORKSPACE
#define ZONO_LOADS_AT_ONCE 16
#else
#define ZONO_LOADS_AT_ONCE 1
#endif

/// Returns whether all its variables are finite.
ZONO_FUNCTION bool zono_make_point(const zono_Solver* s, zono_Ray ray, real* point) {
  real zero = 0;  // Turns to NaN with any that is not.
  ZONO_UNROLLED_IF_HELD
  for (int first = 0; first < ZONO_N; first += ZONO_LOADS_AT_ONCE) {
    real batch[ZONO_LOADS_AT_ONCE];
    for (int k = 0; k < ZONO_LOADS_AT_ONCE; ++k) {
      batch[k] = first + k < ZONO_N ? zono_variable_along(s, ray, first + k) : 0;
    }
    for (int k = 0; k < ZONO_LOADS_AT_ONCE; ++k) {
      if (first + k < ZONO_N) {
        point[first + k] = batch[k];
        zero = zono_fma(batch[k], 0, zero);
      }
    }
  }
  return zero == 0;
}

/// Whether lanes in step have rays with and without an offset, and so had better share a loop.
#define ZONO_MIXES_RAYS (ZONO_LANES > 1 && ZONO_METHOD == ZONO_CHAZAN_MIRANKER)

/// Returns whether it called the objective.
ZONO_FUNCTION bool zono_evaluate(zono_Worker* worker, const zono_Job* job, int point) {
  const zono_Solver* s = &worker->solver;
  const zono_Ray ray = zono_ray_to(s, point);
  // Each kind of ray gets a loop of its own, without the others' loads.
  bool is_finite = zono_is_finite(ray.length);
  if (ray.offset < 0) {
    ZONO_UNROLLED_IF_HELD
    for (int i = 0; i < ZONO_N; ++i) {
      worker->x[i] = zono_surveyed(ray, i);
    }
  } else if (ray.offset > 0 || ZONO_IS_BOUNDED || ZONO_MIXES_RAYS) {
    is_finite = zono_make_point(s, ray, worker->x);
  } else {
    is_finite = zono_make_point(s, zono_ray(ray.axis, ray.length), worker->x);
  }
  zono_store_value(s, point,
                   is_finite ? zono_objective(worker->x, worker->data, job->shared) : INFINITY);
  return is_finite;
}

#if ZONO_IS_LONE_LANE
/// Evaluates an axis's two probes side by side. What is left of the request has a point that is not
/// finite.
ZONO_FUNCTION void zono_probe_in_pairs(zono_Worker* worker, const zono_Job* job) {
  zono_Solver* s = &worker->solver;
  bool is_served = true;
  ZONO_NOT_UNROLLED
  for (int j = 0; j < ZONO_N; ++j) {
    const real length = zono_vector(s, ZONO_PROBES)[j];
    const bool is_wanted = zono_vector(s, ZONO_IS_UNSIZED)[j] != 0;
    real behind[ZONO_N];
    real ahead[ZONO_N];
    const bool is_behind_finite = zono_make_point(s, zono_ray(zono_axis(s, j), -length), behind);
    const bool is_ahead_finite = zono_make_point(s, zono_ray(zono_axis(s, j), length), ahead);
    if (is_wanted && is_behind_finite && is_ahead_finite) {
      const real of_behind = zono_objective(behind, worker->data, job->shared);
      const real of_ahead = zono_objective(ahead, worker->data, job->shared);
      zono_store_value(s, j, of_behind);
      zono_store_value(s, j + ZONO_N, of_ahead);
      zono_vector(s, ZONO_IS_UNSIZED)[j] = 0;
      s->now.evaluations += 2;
    } else if (is_wanted) {
      is_served = false;
    }
  }
  s->now.next_point = is_served ? s->now.end_point : 0;
}

/// A line of a few variables asks for one point at a time, which takes less time than a turn.
ZONO_FUNCTION void zono_follow_line(zono_Worker* worker, const zono_Job* job) {
  enum { ZONO_POINTS_A_TURN = 3 };
  zono_Solver* s = &worker->solver;
  ZONO_NOT_UNROLLED
  for (int i = 0; i < ZONO_POINTS_A_TURN && s->now.phase == ZONO_ON_LINE; ++i) {
    real x[ZONO_N];
    const bool is_finite = zono_make_point(s, zono_ray(zono_direction(s), s->now.length), x);
    zono_store_value(s, 0, is_finite ? zono_objective(x, worker->data, job->shared) : INFINITY);
    s->now.evaluations += is_finite ? 1 : 0;
    zono_read_line(s);
  }
}
#endif

ZONO_FUNCTION void zono_serve_request(zono_Worker* worker, const zono_Job* job,
                                      zono_Budget* budget) {
  zono_Solver* s = &worker->solver;
#if ZONO_IS_LONE_LANE
  if (s->now.phase == ZONO_ON_LINE) {
    zono_follow_line(worker, job);
    return;
  }
  if (s->now.phase == ZONO_PROBING) {
    zono_probe_in_pairs(worker, job);
  }
#endif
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

/// Brent's usual steps are too short to go through a request, or to look after the other problems
/// between any two. Their points lie in the bracket, and so are finite.
ZONO_FUNCTION void zono_take_brent_steps(zono_Worker* worker, const zono_Job* job,
                                         zono_Budget* budget) {
  enum { ZONO_STEPS_A_TURN = 14 };
  zono_Solver* s = &worker->solver;
  ZONO_NOT_UNROLLED
  for (int step = 0; step < ZONO_STEPS_A_TURN; ++step) {
    if (s->now.phase != ZONO_BRENT_STEP || !zono_spend_between_requests(budget)) {
      break;
    }
    worker->x[0] = s->now.length;
    s->now.evaluations += 1;
    zono_step_brent(s, zono_without_nan(zono_objective(worker->x, worker->data, job->shared)));
  }
}

ZONO_FUNCTION void zono_take_turn(zono_Worker* worker, const zono_Job* job, zono_Budget* budget) {
  const zono_Solver* s = &worker->solver;
  if (ZONO_METHOD != ZONO_BRENT || s->now.phase != ZONO_BRENT_STEP) {
    zono_serve_request(worker, job, budget);
  }
  if (ZONO_METHOD == ZONO_BRENT && s->now.phase == ZONO_BRENT_STEP) {
    zono_take_brent_steps(worker, job, budget);
    if (s->now.phase == ZONO_FINISHED) {
      zono_report(s, job);
    }
  }
}

ZONO_FUNCTION GLOBAL real* zono_home(const zono_Job* job, unsigned slot) {
  return job->workspaces + (zono_long)slot * zono_workspace_size(&job->settings);
}

ZONO_FUNCTION void zono_move_number(zono_Vector staged, GLOBAL real* at_home, bool is_homeward) {
  if (is_homeward) {
    *at_home = *staged;
  } else {
    *staged = *at_home;
  }
}

/// Between launches, a workspace lies in one piece at its home.
ZONO_FUNCTION void zono_move_workspace(const zono_Solver* s, GLOBAL real* home, bool is_homeward) {
  const int kept = ZONO_METHOD == ZONO_BRENT ? ZONO_SEARCHES : ZONO_SCRATCH * ZONO_N;
  ZONO_UNROLLED_IF_HELD
  for (int i = ZONO_LANE; i < kept; i += ZONO_LANES) {
    zono_move_number(s->workspace.held + i, home + i, is_homeward);
  }
  const int cold = ZONO_METHOD == ZONO_BRENT ? 0 : ZONO_DIRECTION - ZONO_SEARCHES;
  ZONO_NOT_UNROLLED
  for (int i = ZONO_LANE; i < cold * ZONO_N; i += ZONO_LANES) {
    zono_move_number(s->workspace.cold + i, home + ZONO_SEARCHES * ZONO_N + i, is_homeward);
  }
  ZONO_NOT_UNROLLED
  for (int i = ZONO_LANE; i < zono_rest_size(&s->settings); i += ZONO_LANES) {
    zono_move_number(s->workspace.rest + i, home + ZONO_DIRECTION * ZONO_N + i, is_homeward);
  }
}

ZONO_FUNCTION void zono_resume(zono_Worker* worker, const zono_Job* job) {
  zono_Solver* s = &worker->solver;
  s->now = job->progress[worker->slot];
  if (zono_is_in_progress(s)) {
    if (ZONO_STAGES_WORKSPACE) {
      zono_move_workspace(s, zono_home(job, worker->slot), false);
    }
    zono_find_data(worker, job);
  }
  zono_sync();
}

ZONO_FUNCTION void zono_suspend(const zono_Worker* worker, const zono_Job* job) {
  const zono_Solver* s = &worker->solver;
  if (ZONO_STAGES_WORKSPACE && zono_is_in_progress(s)) {
    zono_move_workspace(s, zono_home(job, worker->slot), true);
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

/// Teams that run in step take the same kind of turn together. The others wait for those on a line,
/// unless these are so few that they had better go on in the next iteration. Those that end wait
/// for a quorum, as they would for their next problems.
ZONO_FUNCTION bool zono_has_turn(const zono_Solver* s, int busy_teams) {
  enum { ZONO_PATIENCE = 16, ZONO_PATIENCE_AT_END = 3 };
  if (!zono_may_use(s, ZONO_BFGS)) {
    return zono_is_busy(s);
  }
  const bool is_to_end = zono_is_busy(s) && s->now.phase == ZONO_TO_END;
  const int ending_teams = zono_teams_with(is_to_end);
  if (ending_teams >= ZONO_QUORUM || ZONO_PATIENCE_AT_END * ending_teams > busy_teams) {
    return is_to_end;
  }
  const bool is_on_line =
      zono_is_busy(s) && (s->now.phase == ZONO_ON_LINE || s->now.phase == ZONO_STARTING);
  if (ZONO_PATIENCE * zono_teams_with(is_on_line) > busy_teams) {
    return is_on_line;
  }
  const bool is_to_step = zono_is_busy(s) && s->now.phase == ZONO_TO_STEP;
  return zono_teams_with(is_to_step) > 0 ? is_to_step
                                         : zono_is_busy(s) && !is_on_line && !is_to_end;
}

/// Works until the slot has nothing left to do or the budget is spent.
ZONO_FUNCTION void zono_work(const zono_Job* job, unsigned slot, zono_Workspace workspace, real* x,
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
    if (zono_has_turn(s, busy_teams)) {
      zono_take_turn(&worker, job, &budget);
    }
  }
  if (slot < job->settings.slots) {
    zono_suspend(&worker, job);
  }
}
