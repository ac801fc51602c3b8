#include "core/call/match.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "core/call/shape.hpp"
#include "core/math/assert.hpp"
#include "core/runtime/text.hpp"

namespace zono {
namespace {

constexpr int kUsualRank = 4;

}  // namespace

Match::Match(const Signature& signature, GivenShapes operands) : signature_(&signature) {
  batch_ranks_.fill(-1);
  for (int operand = 0; operand < signature.operands() && operand < std::ssize(operands);
       ++operand) {
    if (const GivenShape& given = operands[operand]) {
      shapes_[operand] = *given;
      given_ |= 1U << operand;
      if (!bind(operand)) {
        refuse(operand);
      }
    }
  }
}

std::vector<GivenShape> Match::operands() const {
  std::vector<GivenShape> given(signature_->operands());
  for (std::size_t operand = 0; operand < given.size(); ++operand) {
    given[operand] = (given_ >> operand & 1) != 0 ? GivenShape(shapes_[operand]) : std::nullopt;
  }
  return given;
}

std::span<const index_t> Match::axes_of(const Binding& binding) const {
  return binding.operand < 0 ? std::span(&binding.number, 1)
                             : shapes_[binding.operand].subspan(binding.first, binding.count);
}

/// The axes of an operand that one of its terms covers.
Match::Binding Match::place_of(int operand, int term) const {
  const Signature::Parameter& parameter = (*signature_)[operand];
  const int surplus = static_cast<int>(shapes_[operand].size()) - parameter.count;
  const bool follows_group =
      std::ranges::any_of(std::span(parameter.terms).first(term), &Signature::Term::is_group);
  return {.operand = operand,
          .first = term + (follows_group ? surplus : 0),
          .count = parameter.terms[term].is_group ? surplus + 1 : 1};
}

bool Match::bind(int operand) {
  const Signature::Parameter& parameter = (*signature_)[operand];
  const auto rank = static_cast<int>(shapes_[operand].size());
  if (parameter.has_group ? rank < parameter.count - 1 : rank != parameter.count) {
    return false;
  }
  // From the end, so that a wrong item is named before batch axes that it has shifted.
  for (int i = parameter.count - 1; i >= 0; --i) {
    const Signature::Term& term = parameter.terms[i];
    const Binding place = place_of(operand, i);
    const std::span<const index_t> axes = axes_of(place);
    if (!term.is_group && (axes[0] < term.least || axes[0] > term.most)) {
      return false;
    }
    if (term.symbol == Signature::kBatch) {
      broadcast(place);
    } else if (term.symbol != Signature::kLiteral) {
      Binding& symbol = symbols_[term.symbol];
      if (symbol.count < 0) {
        symbol = place;
      } else if (!std::ranges::equal(axes, axes_of(symbol))) {
        return false;
      }
    }
  }
  return true;
}

std::string Match::describe(int operand) const {
  return concatenate((*signature_)[operand].name, " ", format_shape(shapes_[operand]));
}

void Match::broadcast(const Binding& batch) {
  for (const Binding& earlier : std::span(batches_).first(batch_count_)) {
    for (int from_end = 1; from_end <= std::min(batch.count, earlier.count); ++from_end) {
      const index_t own = axes_of(batch)[batch.count - from_end];
      const index_t other = axes_of(earlier)[earlier.count - from_end];
      if (own != other && own != 1 && other != 1) {
        throw_invalid("the batch axes of ", describe(batch.operand),
                      " do not broadcast with those of ", describe(earlier.operand));
      }
    }
  }
  batch_ranks_[batch.operand] = batch.count;
  batches_[batch_count_++] = batch;
  batch_rank_ = std::max(batch_rank_, batch.count);
}

void Match::refuse(int operand) const {
  const Signature::Parameter& parameter = (*signature_)[operand];
  std::string pattern;
  std::string ranges;
  std::string model;
  for (const Signature::Term& term : std::span(parameter.terms).first(parameter.count)) {
    pattern += pattern.empty() ? "" : ", ";
    if (term.symbol == Signature::kLiteral) {
      pattern += std::to_string(term.least);
      continue;
    }
    const std::string_view name = signature_->name_of(term.symbol);
    if (const Binding& known = symbols_[term.symbol]; known.count > 0 && known.operand != operand) {
      pattern += format_indices(axes_of(known));
      model = concatenate(" to agree with ", describe(known.operand));
      continue;
    }
    pattern += term.is_group ? "..." : name;
    if (term.most < std::numeric_limits<index_t>::max()) {
      ranges += concatenate(" with ", name, " from ", term.least, " to ", term.most);
    }
  }
  throw_invalid(parameter.name, " must have shape (", pattern, ")", ranges, model, ", not ",
                format_shape(shapes_[operand]));
}

index_t Match::operator[](std::string_view name) const {
  const Binding& binding = symbols_[signature_->symbol(name)];
  ZONO_ASSERT(binding.count == 1);
  return axes_of(binding).front();
}

Shape Match::axes(std::string_view name) const {
  return to_shape(axes_of(symbols_[signature_->symbol(name)]));
}

index_t Match::specialise(std::string_view name) {
  symbols_[signature_->symbol(name)].is_specialised = true;
  return (*this)[name];
}

void Match::define(std::string_view name, index_t extent) {
  symbols_[signature_->symbol(name)] = {.count = 1, .number = extent};
}

void Match::define_as(std::string_view name, std::string_view other, int count, int first) {
  const Binding& whole = symbols_[signature_->symbol(other)];
  ZONO_ASSERT(whole.count >= first + count);
  symbols_[signature_->symbol(name)] = {whole.operand, whole.first + first, count};
}

Match::Extent Match::batch_extent(int from_end) const {
  Extent extent{1, std::nullopt};
  for (const Binding& batch : std::span(batches_).first(batch_count_)) {
    if (from_end <= batch.count && extent.value == 1) {
      const int axis = batch.first + batch.count - from_end;
      extent = {shapes_[batch.operand][axis], Origin{batch.operand, axis}};
    }
  }
  return extent;
}

template <class Visit>
void Match::each_extent(int parameter, const Visit& visit) const {
  const auto visit_axes = [&](const Binding& binding) {
    ZONO_ASSERT(binding.count >= 0);
    for (int i = 0; i < binding.count; ++i) {
      const std::optional origin = Origin{binding.operand, binding.first + i};
      visit(Extent{axes_of(binding)[i], binding.operand < 0 ? std::nullopt : origin});
    }
  };
  if (parameter < signature_->operands()) {
    visit_axes({parameter, 0, static_cast<int>(shapes_[parameter].size())});
    return;
  }
  const Signature::Parameter& result = (*signature_)[parameter];
  for (const Signature::Term& term : std::span(result.terms).first(result.count)) {
    if (term.symbol == Signature::kLiteral) {
      visit(Extent{term.least, std::nullopt});
    } else if (term.symbol != Signature::kBatch) {
      visit_axes(symbols_[term.symbol]);
    } else {
      for (int from_end = batch_rank_; from_end > 0; --from_end) {
        visit(batch_extent(from_end));
      }
    }
  }
}

Shape Match::batch() const {
  Shape batch(batch_rank_);
  for (int axis = 0; axis < batch_rank_; ++axis) {
    batch[axis] = batch_extent(batch_rank_ - axis).value;
  }
  return batch;
}

Shape Match::shape(int parameter) const {
  Shape shape;
  shape.reserve(kUsualRank);
  each_extent(parameter, [&](const Extent& extent) { shape.push_back(extent.value); });
  return shape;
}

std::vector<Match::Extent> Match::extents(int parameter) const {
  std::vector<Extent> extents;
  each_extent(parameter, [&](const Extent& extent) { extents.push_back(extent); });
  return extents;
}

std::vector<Match::Origin> Match::specialised() const {
  std::vector<Origin> origins;
  for (const Binding& binding : symbols_) {
    if (binding.is_specialised) {
      origins.push_back({binding.operand, binding.first});
    }
  }
  return origins;
}

void Match::require_results(GivenShapes results) const {
  for (int parameter = signature_->operands(); const GivenShape& given : results) {
    const std::span<const index_t> own = given.value_or(std::span<const index_t>());
    std::size_t rank = 0;
    bool agrees = true;
    each_extent(parameter, [&](const Extent& extent) {
      agrees = agrees && rank < own.size() && own[rank] == extent.value;
      ++rank;
    });
    if (!agrees || rank != own.size()) {
      require_shape(std::string((*signature_)[parameter].name), to_shape(own), shape(parameter));
    }
    ++parameter;
  }
}

}  // namespace zono
