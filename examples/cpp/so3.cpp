// A planner's loop: grow a tree of rotations in small steps until it reaches a goal.

#include <array>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

#include "zono/so3.hpp"

using Rotation = std::array<double, 4>;

namespace {

/// A tenth of the way from one rotation to another. Zono takes quaternions of any length.
Rotation step_towards(const Rotation& from, const Rotation& to) {
  const double dot = std::inner_product(from.begin(), from.end(), to.begin(), 0.0);
  const double length = std::sqrt(std::inner_product(to.begin(), to.end(), to.begin(), 0.0));
  Rotation result{};
  for (int i = 0; i < 4; ++i) {
    result[i] = 0.9 * from[i] + std::copysign(0.1, dot) * to[i] / length;
  }
  return result;
}

}  // namespace

int main() {
  const zono::Context host;
  const Rotation goal = {1, 0, 0, 0};
  std::vector<Rotation> nodes = {{0, 0, 0, 1}};
  zono::so3::Index<double> index(host, {nodes[0].data(), {1, 4}});

  double angle = 0;
  zono::index_t nearest = 0;
  const auto find_nearest = [&](const Rotation& rotation) {
    index.query(host, {rotation.data(), {4}}, {&angle, {1}}, {&nearest, {1}});
    return angle;
  };

  std::mt19937 random(0);
  std::normal_distribution<double> normal;
  while (find_nearest(goal) > 0.1 && index.size() < 1'000'000) {
    const Rotation sample = {normal(random), normal(random), normal(random), normal(random)};
    find_nearest(sample);
    nodes.push_back(step_towards(nodes[nearest], sample));
    index.add(host, {nodes.back().data(), {4}});
  }
  std::cout << "Node " << nearest << " is " << angle << " radians from the goal.\n";
  return angle <= 0.1 ? 0 : 1;
}
