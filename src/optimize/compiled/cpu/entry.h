// Where the host's threads enter the solver.

extern "C" void zono_entry(const zono_Job* given, unsigned slot) {
  zono_Job job = *given;
  zono_specialise(&job);
  real x[ZONO_N];
  real stage[ZONO_STAGES_WORKSPACE ? ZONO_WORKSPACE_SIZE : 1];
  real* workspace = ZONO_STAGES_WORKSPACE ? stage : zono_home(&job, slot);
  zono_work(&job, slot, zono_in_one_piece(&job.settings, workspace), x, nullptr);
}
