// Finite groups of rotations, by name or from their members.

#include <algorithm>
#include <charconv>
#include <numbers>
#include <utility>

#include "core/math/quaternion.hpp"
#include "core/math/scalars.hpp"
#include "core/runtime/text.hpp"
#include "so3/metric.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {
namespace {

using Turn = Quaternion<double>;

/// Rotations within this angle are one member.
constexpr double kTolerance = 1e-5;

/// Distinct rotations, sorted by a projection so that those near a given one are found quickly.
class MemberSet {
 public:
  void insert(const Turn& turn) {
    if (angle_to(turn) > kTolerance) {
      members_.push_back(turn);
      const double key = key_of(turn);
      sorted_.emplace(std::ranges::lower_bound(sorted_, key, {}, &Keyed::first), key, turn);
    }
  }

  /// To the nearest member, if that is within the tolerance; else more.
  double angle_to(const Turn& turn) const {
    const double key = key_of(turn);
    double least = 2;
    for (auto near = std::ranges::lower_bound(sorted_, key - kTolerance, {}, &Keyed::first);
         near != sorted_.end() && near->first <= key + kTolerance; ++near) {
      least = std::min(least, squared_chord(turn, near->second));
    }
    return angle_of(least);
  }

  const std::vector<Turn>& members() const { return members_; }

  std::vector<Symmetry::Member> with_identity_first() const {
    std::vector<Symmetry::Member> result;
    result.reserve(members_.size());
    for (const Turn& turn : members_) {
      result.push_back(turn.components);
    }
    const auto magnitude = [](const Symmetry::Member& member) { return std::abs(member[kScalar]); };
    std::iter_swap(result.begin(), std::ranges::max_element(result, {}, magnitude));
    return result;
  }

 private:
  using Keyed = std::pair<double, Turn>;

  /// The direction is one that no usual group is aligned with.
  static double key_of(const Turn& turn) { return std::abs(dot(turn, {{0.23, 0.41, 0.53, 0.7}})); }

  std::vector<Turn> members_;
  std::vector<Keyed> sorted_;
};

MemberSet about_z(int order, bool has_half_turns) {
  MemberSet group;
  for (int k = 0; k < order; ++k) {
    const double half_angle = std::numbers::pi * k / order;
    group.insert({{0, 0, std::sin(half_angle), std::cos(half_angle)}});
    if (has_half_turns) {
      group.insert({{std::cos(half_angle), std::sin(half_angle), 0, 0}});
    }
  }
  return group;
}

/// The tetrahedral group T, and T `extra` T.
MemberSet polyhedral(const Turn& extra) {
  const Turn third = {{0.5, 0.5, 0.5, 0.5}};
  MemberSet group;
  for (const Turn& half : {Quaternion<double>::identity(), Turn{{1, 0, 0, 0}}, Turn{{0, 1, 0, 0}},
                           Turn{{0, 0, 1, 0}}}) {
    for (const Turn& member : {half, half * third, half * third * third}) {
      group.insert(member);
    }
  }
  const std::vector<Turn> tetrahedral = group.members();
  for (const Turn& left : tetrahedral) {
    for (const Turn& right : tetrahedral) {
      group.insert(left * extra * right);
    }
  }
  return group;
}

MemberSet named(std::string_view name) {
  using std::numbers::phi;
  using std::numbers::sqrt2;
  if (name == "T") {
    return polyhedral(Quaternion<double>::identity());
  }
  if (name == "O") {
    return polyhedral({{0, 0, sqrt2 / 2, sqrt2 / 2}});
  }
  if (name == "I") {
    return polyhedral({{0.5, (phi - 1) / 2, phi / 2, 0}});
  }
  const bool is_dihedral = name.starts_with('D');
  if ((!is_dihedral && !name.starts_with('C')) ||
      name.find_first_not_of("0123456789", 1) != std::string_view::npos ||
      name.find_first_not_of('0', 1) == std::string_view::npos) {
    throw_invalid("symmetry must be 'Cn' or 'Dn' with n from 1, 'T', 'O' or 'I', not '", name, "'");
  }
  int order = Symmetry::kMaxMembers + 1;  // Stays so if the number is too large to read.
  std::from_chars(name.data() + 1, name.data() + name.size(), order);
  if (order > Symmetry::kMaxMembers / (is_dihedral ? 2 : 1)) {
    throw_invalid("symmetry '", name, "' passes the limit of ", Symmetry::kMaxMembers, " members");
  }
  return about_z(order, is_dihedral);
}

Turn normalised(const Symmetry::Member& member, std::size_t row) {
  Turn turn = {member};
  const double largest = largest_magnitude(turn);
  if (largest == 0 || !std::ranges::all_of(member, [](double x) { return std::isfinite(x); })) {
    throw_invalid("symmetry[", row, "] is zero or not finite, so it is no rotation");
  }
  each<4>([&](int axis) { turn[axis] = std::ldexp(turn[axis], -std::ilogb(largest)); });
  return scaled(turn, inverse_root(dot(turn, turn)));
}

}  // namespace

Symmetry::Symmetry(std::string_view name) : members_(named(name).with_identity_first()) {}

Symmetry::Symmetry(std::span<const Member> members) {
  if (members.empty() || members.size() > kMaxMembers) {
    throw_invalid("symmetry must have from 1 to ", kMaxMembers, " members, not ", members.size());
  }
  MemberSet group;
  for (std::size_t row = 0; row < members.size(); ++row) {
    group.insert(normalised(members[row], row));
  }
  for (const Turn& left : group.members()) {
    for (const Turn& right : group.members()) {
      closure_error_ = std::max(closure_error_, group.angle_to(left * right));
    }
  }
  if (closure_error_ > kTolerance) {
    throw_invalid("symmetry is no group: a product of two members is not within ", kTolerance,
                  " radians of any");
  }
  members_ = group.with_identity_first();
}

}  // namespace zono::so3
