#include "voronoi/atlas.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace zono::voronoi {
namespace {

/// The fractional parts of the square roots of the primes, from index 1 on.
template <std::size_t kCount>
std::array<std::int64_t, kCount> irrational_heights() {
  std::array<std::int64_t, kCount> heights{};
  std::vector<int> primes;
  for (int candidate = 2; primes.size() + 1 < kCount; ++candidate) {
    if (std::ranges::none_of(primes, [&](int prime) { return candidate % prime == 0; })) {
      primes.push_back(candidate);
      heights[primes.size()] = std::llround(std::fmod(std::sqrt(candidate), 1) * 0x1p48);
    }
  }
  return heights;
}

template <int d>
Move<d> dual(const Move<d>& move) {
  Basis<d> wide;
  std::ranges::copy(move.entries, wide.entries.begin());
  Move<d> result;
  std::ranges::copy(voronoi::dual(wide).entries, result.entries.begin());
  return result;
}

template <int d>
bool is_short(const Crossing<d>& crossing) {
  std::array<int, d> lengths{};
  each<d, d>([&](int i, int j) { lengths[i] += std::abs(crossing.basis(i, j)); });
  return std::ranges::max(lengths) <= kLongestMove<d>;
}

/// An automorphism of a form, as it acts on facets and on the steps across them.
template <int d>
class Symmetry {
 public:
  template <class Vectors>
  Symmetry(const Move<d>& move, const Vectors& vectors) : move_(move), dual_(dual(move)) {
    for (const LatticeVector<d>& vector : vectors) {
      LatticeVector<d> image{};
      LatticeVector<d> opposite{};
      each<d, d>([&](int i, int k) {
        image[k] += vector[i] * move(i, k);
        opposite[k] -= vector[i] * move(i, k);
      });
      const auto found =
          std::min(std::ranges::find(vectors, image), std::ranges::find(vectors, opposite));
      images_.push_back(VectorSet{1} << (found - vectors.begin()));
    }
  }

  VectorSet operator()(VectorSet facet) const {
    VectorSet image = 0;
    for (; facet != 0; facet &= facet - 1) {
      image |= images_[std::countr_zero(facet)];
    }
    return image;
  }

  Crossing<d> operator()(const Crossing<d>& crossing) const {
    return {crossing.offsets * move_, crossing.basis * dual_, crossing.neighbour};
  }

 private:
  Move<d> move_;
  Move<d> dual_;
  std::vector<VectorSet> images_;
};

}  // namespace

template <int d>
  requires(d >= 4)
Atlas<d>::Atlas() : heights_(irrational_heights<1U << d>()) {
  int count = 0;
  for (int form = 0; form < kForms<d>; ++form) {
    with_form<d>(form, [&]<class Form>(Form) {
      add_vectors<Form>(form);
      add_facets<Form>(form, count);
    });
  }
  if (count != kFacets || !std::ranges::all_of(crossings_, is_short<d>)) {
    throw std::logic_error("the tables of the perfect forms are not what the walk relies on");
  }
}

template <int d>
  requires(d >= 4)
template <class Form>
void Atlas<d>::add_vectors(int form) {
  std::ranges::copy(Form::kVectors, vectors_[form].begin());
  for (int number = kTriangle<d>; number < std::ssize(Form::kVectors); ++number) {
    const LatticeVector<d>& vector = Form::kVectors[number];
    Symmetric<int, d> ray;
    each_in_triangle<d>([&](int i, int j) { ray(i, j) = vector[i] * vector[j]; });
    const auto weights = Form::weights(ray.entries);
    for (int row = 0; row < kTriangle<d>; ++row) {
      using Row = typename Tableau<d>::Row;
      rows_[form][row] = plus_product(rows_[form][row], weights[row] / Form::kDenominator,
                                      Row::single(number - kTriangle<d>, 1));
    }
  }
}

template <int d>
  requires(d >= 4)
template <class Form>
void Atlas<d>::add_facets(int form, int& count) {
  std::vector<Symmetry<d>> symmetries;
  symmetries.reserve(Form::kSymmetries.size());
  for (const Move<d>& move : Form::kSymmetries) {
    symmetries.emplace_back(move, Form::kVectors);
  }

  std::vector<VectorSet> pending;
  const auto add_if_new = [&](VectorSet facet, const auto& make_crossing) {
    if (std::uint64_t& slot = slots_[find(key(form, facet))]; slot == 0) {
      crossings_.at(count) = make_crossing();
      slot = key(form, facet) | count++;
      pending.push_back(facet);
    }
  };
  for (const FacetOrbit<d>& orbit : Form::kFacets) {
    add_if_new(orbit.facet, [&] {
      return Crossing<d>{orbit.move, dual(orbit.move), static_cast<std::uint8_t>(orbit.neighbour)};
    });
  }
  while (!pending.empty()) {
    const VectorSet facet = pending.back();
    pending.pop_back();
    for (const Symmetry<d>& symmetry : symmetries) {
      add_if_new(symmetry(facet), [&] { return symmetry(crossing(form, facet)); });
    }
  }
}

template <int d>
const Atlas<d>& atlas() {
  static const Atlas<d> built;
  return built;
}

template const Atlas<1>& atlas();
template const Atlas<2>& atlas();
template const Atlas<3>& atlas();
template const Atlas<4>& atlas();
template const Atlas<5>& atlas();
template const Atlas<6>& atlas();

}  // namespace zono::voronoi
