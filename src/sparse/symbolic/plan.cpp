#include "sparse/symbolic/plan.hpp"

#include <algorithm>

#include "sparse/matrix/symmetric.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// A front of more work than this is split on any device, so that no task takes long.
constexpr double kMaxTaskWork = 500;

/// In products of two tiles, with one more for assembling each tile.
double work_of(const Front& front) {
  const double tiles = front.tiles();
  return tiles * (tiles + 1) / 2 * (1 + static_cast<double>(front.pivots) / kTile);
}

double flops_of(const Front& front) {
  const double pivots = front.pivots;
  return pivots * (pivots * pivots / 3 + static_cast<double>(front.rows()) * front.border);
}

/// Lists the tasks of a level's split fronts, each after those that it waits for. The fronts take
/// turns, so that one's waiting is another's work.
class TaskWriter {
 public:
  TaskWriter(std::vector<Task>& tasks, std::span<const Front> fronts, index_t first_front)
      : tasks_(tasks), fronts_(fronts), first_front_(first_front) {
    for (index_t i = 0; i < std::ssize(fronts); ++i) {
      if (fronts[i].is_split()) {
        split_.push_back(i);
        turns_ = std::max(turns_, fronts[i].pivot_tiles());
      }
    }
  }

  void write(Stage stage) {
    for (int turn = 0; turn < turns_; ++turn) {
      stage == kInvert ? write_inversion(turn) : write_turn(stage, turn);
    }
    for (const index_t i : split_) {
      const int tiles = stage == kEliminate || stage == kForward ? fronts_[i].tiles() : 0;
      for (int tile = fronts_[i].pivot_tiles(); tile < tiles; ++tile) {
        stage == kEliminate ? add(i, tile, tiles, tile) : add(i, tile, tile + 1, 0);
      }
    }
  }

 private:
  void write_turn(Stage stage, int turn) {
    for (const index_t i : split_) {
      if (const int count = fronts_[i].pivot_tiles(); turn < count) {
        const int tile = stage == kBackward ? count - 1 - turn : turn;
        add(i, tile, tile + 1, stage == kEliminate ? tile : 0);
      }
    }
    for (const index_t i : split_) {
      if (stage == kEliminate && turn < fronts_[i].pivot_tiles()) {
        add(i, turn + 1, fronts_[i].tiles(), turn);
      }
    }
  }

  /// From the last column of tiles to the first, each with its diagonal tile last.
  void write_inversion(int turn) {
    for (const index_t i : split_) {
      if (const int column = fronts_[i].pivot_tiles() - 1 - turn; column >= 0) {
        add(i, column + 1, fronts_[i].tiles(), column);
        add(i, column, column + 1, column);
      }
    }
  }

  void add(index_t front, int first_row, int end_row, int column) {
    for (int row = first_row; row < end_row; ++row) {
      tasks_.push_back({static_cast<std::int32_t>(first_front_ + front),
                        static_cast<std::uint16_t>(row), static_cast<std::uint16_t>(column)});
    }
  }

  std::vector<Task>& tasks_;
  std::span<const Front> fronts_;
  index_t first_front_;
  std::vector<index_t> split_;
  int turns_ = 0;
};

}  // namespace

double Plan::bytes() const {
  return sizeof(double) *
         (static_cast<double>(panel_entries) + static_cast<double>(update_entries[0]) +
          static_cast<double>(update_entries[1]));
}

bool Plan::is_hopeless() const { return bytes() > 0x1p42; }

void Plan::add_level(std::span<Front> fronts, int workers) {
  place(fronts);
  if (levels.back().border_rows > kMaxCount) {
    throw MemoryError("this needs more than 2^31 - 1 rows in the fronts of one level");
  }
  if (!is_hopeless()) {
    schedule(fronts, workers);
  }
}

void Plan::place(std::span<Front> fronts) {
  const index_t first =
      levels.empty() ? 0 : levels.back().fronts.first + levels.back().fronts.count;
  const std::size_t buffer = levels.size() % 2;
  Level& level = levels.emplace_back(Level{.fronts = {first, std::ssize(fronts)}});
  index_t updates = 0;
  for (Front& front : fronts) {
    front.panel_start = panel_entries;
    front.update_start = updates;
    front.border_before = static_cast<std::int32_t>(level.border_rows);
    panel_entries += front.panel_entries();
    updates += front.update().entries(front.border);
    level.border_rows += front.border;
    level.flops += flops_of(front);
  }
  update_entries[buffer] = std::max(update_entries[buffer], updates);
  carry_rows[buffer] = std::max(carry_rows[buffer], level.border_rows);
}

void Plan::schedule(std::span<Front> fronts, int workers) {
  double work = 0;
  for (const Front& front : fronts) {
    work += work_of(front);
  }
  // A task should be a small part of what each worker gets, or the last ones hold up the level.
  const double limit = std::min(work / (4.0 * workers), kMaxTaskWork);
  for (Front& front : fronts) {
    const bool is_split = work_of(front) > limit && front.tiles() > 2;
    front.counters = is_split ? static_cast<std::int32_t>(counters) : -1;
    counters += is_split ? front.tiles() : 0;
  }
  Level& level = levels.back();
  TaskWriter writer(tasks, fronts, level.fronts.first);
  for (const Stage stage : {kEliminate, kForward, kBackward, kInvert}) {
    const index_t first = std::ssize(tasks);
    writer.write(stage);
    level.tasks[stage] = {first, std::ssize(tasks) - first};
  }
}

}  // namespace zono::sparse
