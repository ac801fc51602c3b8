#pragma once

// On a GPU, eight threads share a search of a tree. Threads with searches of their own would each
// read another line of the cache, and take three times as many steps. For sources in a folder
// common/.

#include "core/parallel/team.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono {

constexpr int kSearchTeamBits = kThisIsGpu ? 3 : 0;

/// The body of a loop over `threads_to_search(count)`, which calls `search(team)`.
template <class Search>
struct InTeams {
  Search search;

  ZONO_INLINE void operator()(index_t thread) const { search(Team(thread, kSearchTeamBits)); }
};

constexpr index_t threads_to_search(index_t count) { return count << kSearchTeamBits; }

template <class Search>
void for_each_search(const ThisBackend& backend, const char* name, index_t count,
                     const Search& search, index_t cost) {
  for_each(backend, name, threads_to_search(count), InTeams<Search>{search}, cost);
}

}  // namespace zono
