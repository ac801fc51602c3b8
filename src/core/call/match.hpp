#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/call/signature.hpp"
#include "zono/view.hpp"

namespace zono {

/// Borrows the shape of an argument, unless that is left out.
using GivenShape = std::optional<std::span<const index_t>>;
using GivenShapes = std::span<const GivenShape>;

inline GivenShape given_shape(const Shape& shape) { return shape; }

template <class T>
GivenShape given_shape(const AnyView<T>& view) {
  return view.shape();
}

template <class Argument>
GivenShape given_shape(const std::optional<Argument>& argument) {
  return argument ? given_shape(*argument) : std::nullopt;
}

template <class... Arguments>
std::array<GivenShape, sizeof...(Arguments)> shapes_of(const Arguments&... arguments) {
  return {given_shape(arguments)...};
}

/// A copy; empty for an argument that is left out.
inline Shape to_shape(const GivenShape& given) {
  return given ? Shape(given->begin(), given->end()) : Shape();
}

/// Operands that agree with a signature, and the shapes of the results that follow from them.
/// It borrows the signature and the operands' shapes.
class ZONO_API Match {
 public:
  /// Where an extent comes from, so that a compiled graph can keep it symbolic.
  struct Origin {
    int operand;
    int axis;
  };

  struct Extent {
    index_t value;
    std::optional<Origin> origin;
  };

  /// Throws `std::invalid_argument`, with the operand's name, for a shape that does not agree.
  /// Optional operands at the end need not be listed.
  Match(const Signature& signature, GivenShapes operands);

  /// The extent that a name stands for.
  index_t operator[](std::string_view name) const;

  /// Likewise for one that stands for any number of axes.
  Shape axes(std::string_view name) const;

  /// As `[]`, for an extent on which the shapes of results depend otherwise than by its name.
  index_t specialise(std::string_view name);

  /// Completes the signature with an extent that no operand has.
  void define(std::string_view name, index_t extent);

  /// Completes it with `count` of the axes that `other` stands for, from the `first` on.
  void define_as(std::string_view name, std::string_view other, int count = 1, int first = 0);

  /// What the operands' batch axes broadcast to.
  Shape batch() const;

  /// How many batch axes an operand has; -1 if a new one cannot go before them.
  int batch_rank(int operand) const { return batch_ranks_[operand]; }
  void set_batch_rank(std::string_view operand, int rank) {
    batch_ranks_[signature_->parameter(operand)] = rank;
  }

  /// Of an operand as it was given, or of a result.
  Shape shape(int parameter) const;
  Shape shape(std::string_view name) const { return shape(signature_->parameter(name)); }
  std::vector<Extent> extents(int parameter) const;

  /// As they were given.
  std::vector<GivenShape> operands() const;

  /// The axes that `specialise` has read.
  std::vector<Origin> specialised() const;

  /// Throws `std::invalid_argument` unless the caller's arrays have the shapes of the results.
  void require_results(GivenShapes results) const;

 private:
  /// A symbol stands for consecutive axes of an operand, or for a number.
  struct Binding {
    int operand = -1;
    int first = 0;
    int count = -1;  ///< -1 while it stands for nothing.
    bool is_specialised = false;
    index_t number = 0;
  };

  std::span<const index_t> axes_of(const Binding& binding) const;
  Binding place_of(int operand, int term) const;
  bool bind(int operand);
  void broadcast(const Binding& batch);
  Extent batch_extent(int from_end) const;
  std::string describe(int operand) const;
  [[noreturn]] void refuse(int operand) const;

  template <class Visit>
  void each_extent(int parameter, const Visit& visit) const;

  const Signature* signature_;
  std::array<std::span<const index_t>, Signature::kMaxParameters> shapes_;
  std::array<Binding, Signature::kMaxSymbols> symbols_;
  std::array<Binding, Signature::kMaxParameters> batches_;
  std::array<int, Signature::kMaxParameters> batch_ranks_;
  unsigned given_ = 0;  ///< A bit for each operand.
  int batch_count_ = 0;
  int batch_rank_ = 0;
};

}  // namespace zono
