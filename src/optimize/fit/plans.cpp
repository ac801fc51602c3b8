#include "optimize/fit/plans.hpp"

#include <cmath>
#include <utility>

#include "core/runtime/text.hpp"
#include "optimize/model/derivative.hpp"
#include "optimize/model/program.hpp"

namespace zono::optimize {
namespace {

/// What one sample adds.
struct Terms {
  /// The loss is their product.
  Value loss;
  Value loss_factor;

  /// Half the derivative of the loss by the model.
  Value pull;

  Value weight;
};

/// The parameters that are factors of a divisor, or of what else must not reach 0.
std::uint64_t divisors_in(const Graph& graph) {
  std::vector<std::uint64_t> factors(graph.size());
  std::uint64_t divisors = 0;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::kLoad) {
      factors[id] = graph.parameters_of(id);
    } else if (node.op == Op::kMultiply || node.op == Op::kSqrt) {
      factors[id] = factors[node.operands.front()] | factors[node.operands.back()];
    } else if (node.op == Op::kDivide || node.op == Op::kReciprocal || node.op == Op::kLog) {
      divisors |= factors[node.operands.back()];
    } else if (node.op == Op::kCall && library()[node.integers[0]].name == "zono_voigt") {
      divisors |= factors[node.operands[1]];
    }
  }
  return divisors;
}

class Builder {
 public:
  Builder(const FitStructure& structure, Purpose purpose)
      : structure_(structure),
        n_(static_cast<int>(structure.parameters)),
        m_(structure.samples),
        is_careful_(purpose != Purpose::kFastTotals) {
    Inputs inputs = {.parameters = n_,
                     .constants = structure.constants,
                     .predictors = predictors(),
                     .prefers_reciprocals = !is_careful_};
    const Sized model = read_program(graph_, structure.program, inputs);
    if (model.length != 1 && model.length != m_) {
      throw_invalid("the model gives ", model.length, " values for ", m_, " samples");
    }
    model_ = model.value;
    roles_.divisors = divisors_in(graph_);
    y_ = graph_.load(Source::kY, 0, m_);
    is_careful_ ? mask(inputs.predictors) : poison(inputs.predictors);
    terms_ = structure.loss == Loss::kPoisson ? poisson_terms() : residual_terms();
    for (int j = 0; j < n_; ++j) {
      const Tangent column = differentiate({model_}, input(j), is_careful_)[0];
      roles_.nonlinear |=
          (column.factor.parameters() | column.array.parameters()) & std::uint64_t{1} << j;
      columns_.push_back(is_careful_ ? Tangent{number(1), present(column.finite())} : column);
    }
  }

  ParameterRoles roles() const { return roles_; }

  /// In the order of `FitTotal`.
  Plan totals() {
    const Value weight = present(terms_.weight);
    const Value model = present(model_);
    std::vector<Value> totals = {total(present(terms_.loss), present(terms_.loss_factor)),
                                 total(weight * model, model), count_};
    for (const Tangent& column : columns_) {
      totals.push_back(
          column.is_zero() ? number(0) : column.factor * total(present(terms_.pull), column.array));
    }
    for (int j = 0; j < n_; ++j) {
      for (int k = 0; k <= j; ++k) {
        const Tangent& a = columns_[j];
        const Tangent& b = columns_[k];
        totals.push_back(a.is_zero() || b.is_zero()
                             ? number(0)
                             : a.factor * total(weight * a.array, b.array) * b.factor);
      }
    }
    return {graph_, totals};
  }

  Plan hessian() {
    std::vector<Value> gradient;
    std::vector<Value> entries;
    for (int j = 0; j < n_; ++j) {
      gradient.push_back(guarded_product(terms_.pull, columns_[j].array));
      for (const Tangent& entry : differentiate(gradient, input(j), true)) {
        entries.push_back(total(present(entry.finite()), number(1)));
      }
    }
    return {graph_, entries};
  }

  Plan sensitivity() {
    Value change = number(0);
    for (int j = 0; j < n_; ++j) {
      change = change + guarded_product(input(n_ + 2 + j), columns_[j].array);
    }
    const std::vector<Tangent> by_y =
        differentiate({terms_.loss * terms_.loss_factor, terms_.pull}, y_, true);
    const Value slope = guarded_product(input(2 * n_ + 2), by_y[0].finite()) -
                        guarded_product(change, by_y[1].finite());
    return {graph_, {}, present(slope), m_};
  }

 private:
  Value number(double value) { return graph_.literal(value); }
  Value input(int place) { return graph_.load(Source::kParameters, place, 1); }
  Value total(Value a, Value b) const { return sum_of_products(a, b, m_); }

  Value present(Value term) { return is_careful_ ? where(is_present_, term, number(0)) : term; }

  std::vector<Sized> predictors() {
    std::vector<Sized> all;
    const auto add = [&](Source source, index_t count, index_t length) {
      for (index_t k = 0; k < count; ++k) {
        all.push_back({graph_.load(source, k * length, length), length});
      }
    };
    add(Source::kShared, structure_.shared, m_);
    add(Source::kOwn, structure_.own, m_);
    add(Source::kKnown, structure_.known, 1);
    return all;
  }

  Value sigma() {
    return structure_.sigmas == 0 ? number(1) : graph_.load(Source::kSigma, 0, structure_.sigmas);
  }

  /// Makes the loss NaN if a sample needs care, whatever the model does with NaN.
  void poison(const std::vector<Sized>& predictors) {
    for (const Sized& predictor : predictors) {
      y_ = y_ + 0 * predictor.value;
    }
    count_ = number(static_cast<double>(m_));
  }

  void mask(const std::vector<Sized>& predictors) {
    is_present_ = equal(y_, y_);
    for (const Sized& predictor : predictors) {
      is_present_ = is_present_ * equal(predictor.value, predictor.value);
    }
    Value is_sound = number(1);
    if (structure_.sigmas > 0) {
      is_present_ = is_present_ * less(sigma(), number(INFINITY));
      is_sound = less(number(0), sigma());
    } else if (structure_.loss == Loss::kPoisson) {
      is_sound = 1 - less(y_, number(0));
    }
    count_ = total(present(where(is_sound, number(1), number(NAN))), number(1));
  }

  /// 1 / sigma
  Value precision() {
    if (structure_.sigmas == 0) {
      return number(1);
    }
    const Value inverse = reciprocal(sigma());
    return is_careful_ ? inverse : where(less(number(0), inverse), inverse, number(NAN));
  }

  Terms residual_terms() {
    const Value precision = this->precision();
    const Value r = (model_ - y_) * precision;
    const Value c = input(n_);
    const Value ratio = r * reciprocal(c);
    const Value z = ratio * ratio;
    const auto terms = [&](Value loss, Value factor, Value slope) {
      return Terms{loss, factor, slope * r * precision, slope * precision * precision};
    };
    switch (structure_.loss) {
      case Loss::kSoftL1: {
        // 2 sqrt(1 + z) - 2 = 2 z / (sqrt(1 + z) + 1), which does not cancel.
        const Value root = square_root(1 + z);
        return terms(r, 2 * r / (1 + root), reciprocal(root));
      }
      case Loss::kHuber: {
        const Value is_far = less(c, absolute(r));
        return terms(where(is_far, c * (2 * absolute(r) - c), r * r), number(1),
                     where(is_far, c / absolute(r), number(1)));
      }
      case Loss::kCauchy:
        return terms(c * call("log1p", {z}), c, reciprocal(1 + z));
      default:
        return terms(r, r, number(1));
    }
  }

  /// With q = y / f, half the loss is f (q log q + 1 - q). That is flat at q = 1, so the rounding
  /// of q does no harm to it even for large counts.
  Terms poisson_terms() {
    const Value zero = number(0);
    const Value floor = input(n_ + 1);
    const Value is_empty = equal(y_, zero);
    const Value inverse = reciprocal(model_);
    const Value is_low = less(model_, floor);
    const Value weight = is_careful_ ? where(is_empty * is_low, reciprocal(floor), inverse)
                                     : where(is_low, number(NAN), inverse);
    const Value q = y_ * (is_careful_ ? weight : inverse);
    const Value shape = where(is_empty, number(1), q * elementwise(Op::kLog, {q}) + (1 - q));
    return {where(less(model_, zero), number(NAN), 2 * model_), shape, 1 - q, weight};
  }

  Graph graph_;
  const FitStructure& structure_;
  int n_;
  index_t m_;
  bool is_careful_;
  Value model_;
  Value y_;
  Value is_present_;
  Value count_;
  Terms terms_;
  std::vector<Tangent> columns_;
  ParameterRoles roles_{};
};

}  // namespace

FitPlan::FitPlan(std::string key, const FitStructure& structure, Plan plan, ParameterRoles roles)
    : key(std::move(key)),
      parameters(structure.parameters),
      samples(structure.samples),
      plan(std::move(plan)),
      code(this->plan),
      roles(roles) {}

std::shared_ptr<const FitPlan> plan_for(const FitStructure& structure, Purpose purpose) {
  std::string key = "fit";
  for (const index_t number :
       {static_cast<index_t>(purpose), static_cast<index_t>(structure.loss), structure.parameters,
        structure.samples, structure.constants, structure.shared, structure.own, structure.known,
        structure.sigmas}) {
    key += ' ' + std::to_string(number);
  }
  key.append("\n").append(structure.program);
  const auto make = [&] {
    Builder builder(structure, purpose);
    const auto plan_of = purpose == Purpose::kHessian ? &Builder::hessian : &Builder::sensitivity;
    Plan plan = purpose <= Purpose::kCarefulTotals ? builder.totals() : (builder.*plan_of)();
    return std::make_shared<FitPlan>(key, structure, std::move(plan), builder.roles());
  };
  return std::static_pointer_cast<const FitPlan>(cached_in_memory(key, make));
}

}  // namespace zono::optimize
