// The OpenCL kernel: one slot for each work-item.

__kernel void zono_entry(zono_Settings settings, GLOBAL const real* starts, GLOBAL const real* data,
                         GLOBAL const real* shared, GLOBAL const real* lower,
                         GLOBAL const real* upper, GLOBAL real* results, GLOBAL real* fun,
                         GLOBAL zono_long* nit, GLOBAL zono_long* nfev, GLOBAL zono_long* status,
                         GLOBAL zono_Progress* progress, GLOBAL real* workspaces,
                         GLOBAL unsigned* counters) {
  zono_Job job = {settings, starts, data, shared, lower,    upper,      results,
                  fun,      nit,    nfev, status, progress, workspaces, counters};
  zono_specialise(&job);
  const unsigned slot = get_global_id(0);
  real x[ZONO_N];
#if ZONO_STAGES_WORKSPACE
  real workspace[ZONO_WORKSPACE_SIZE];
#else
  GLOBAL real* workspace = zono_home(&job, slot);
#endif
  zono_work(&job, slot, zono_in_one_piece(&job.settings, workspace), x, 0);
}
