#pragma once

// The operator of docs/lattice.md, step by step on a map of full keys.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace zono::reference {

using Key = std::vector<long>;
using Corner = std::pair<Key, double>;

inline std::vector<Corner> corners_of(std::span<const double> position) {
  const auto size = static_cast<int>(position.size()) + 1;
  std::vector<double> y(size);
  for (int i = size - 1; i > 0; --i) {
    const double scaled = position[i - 1] * std::sqrt(2.0 / (3 * i * (i + 1)));
    y[i] = y[0] - i * scaled;
    y[0] += scaled;
  }
  Key z(size);
  std::ranges::transform(y, z.begin(),
                         [](double value) { return std::lround(std::ceil(value - 0.5)); });
  const auto offset = [&](int i) { return y[i] - static_cast<double>(z[i]); };
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-offset(i), i); });

  const long sum = std::accumulate(z.begin(), z.end(), 0L);
  std::vector<long> rank(size);
  std::vector<double> t(size);
  for (int place = 0; place < size; ++place) {
    const int i = order[place];
    rank[i] = (place + sum + size) % size;
    z[i] -= (place + sum - rank[i]) / size;
    t[rank[i]] = offset(i);
  }
  std::vector<Corner> corners;
  for (int k = 0; k < size; ++k) {
    Key key(size);
    for (int i = 0; i < size; ++i) {
      key[i] = size * z[i] + k - (rank[i] > size - 1 - k ? size : 0);
    }
    corners.emplace_back(key, k == 0 ? 1 - t[0] + t[size - 1] : t[size - 1 - k] - t[size - k]);
  }
  return corners;
}

using Row = std::vector<double>;

inline void add(Row& sum, double factor, const std::map<Key, Row>& field, const Key& key) {
  if (const auto found = field.find(key); found != field.end()) {
    for (std::size_t c = 0; c < sum.size(); ++c) {
      sum[c] += factor * found->second[c];
    }
  }
}

/// The normalised filter of row-major `values` and `positions`, read at `queries`.
inline Row filter(std::span<const double> values, std::span<const double> positions,
                  std::span<const double> queries, std::size_t dimension) {
  const std::size_t count = positions.size() / dimension;
  const std::size_t channels = values.size() / count;
  std::map<Key, Row> field;
  for (std::size_t point = 0; point < count; ++point) {
    for (const auto& [key, weight] : corners_of(positions.subspan(point * dimension, dimension))) {
      Row& row = field.try_emplace(key, channels + 1).first->second;
      for (std::size_t c = 0; c <= channels; ++c) {
        row[c] += weight * (c < channels ? values[point * channels + c] : 1);
      }
    }
  }
  for (std::size_t axis = 0; axis <= dimension; ++axis) {
    const std::map<Key, Row> before = field;
    for (auto& [key, row] : field) {
      for (const long sign : {1, -1}) {
        Key neighbour = key;
        std::ranges::for_each(neighbour, [&](long& coordinate) { coordinate += sign; });
        neighbour[axis] -= sign * static_cast<long>(dimension + 1);
        add(row, 0.5, before, neighbour);
      }
    }
  }
  Row result;
  for (std::size_t first = 0; first < queries.size(); first += dimension) {
    Row sum(channels + 1);
    for (const auto& [key, weight] : corners_of(queries.subspan(first, dimension))) {
      add(sum, weight, field, key);
    }
    for (std::size_t c = 0; c < channels; ++c) {
      result.push_back(sum.back() == 0 ? 0 : sum[c] / sum.back());
    }
  }
  return result;
}

}  // namespace zono::reference
