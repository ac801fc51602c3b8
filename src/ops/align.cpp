#include "align/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

using align::Alignment, align::Cloud, align::Options;

template <Real T>
void deliver(const Context& context, std::span<const double> numbers, const Out<T>& out) {
  const std::vector<T> rounded(numbers.begin(), numbers.end());
  transfer(context, rounded.data(), out.data(), rounded.size() * sizeof(T));
}

/// Returns the score, which alone keeps all its digits.
template <Real T>
double deliver(const Context& context, const Alignment& found, const Out<T>& information,
               const Out<T>& figures) {
  deliver(context, found.information, information);
  deliver(context,
          std::array{static_cast<double>(found.reason), found.rival, found.overlap, found.rmse,
                     found.source_size, found.target_size},
          figures);
  return found.score;
}

template <Real T>
double rigid(const Context& context, const In<T>& source, const In<T>& target,
             const Out<T>& transform, const Out<T>& information, const Out<T>& figures,
             const Options& options) {
  return deliver(context, align::rigid<T>(context, source, target, transform, options), information,
                 figures);
}

template <Real T>
double refine(const Context& context, const In<T>& source, const In<T>& target,
              const MaybeIn<double>& initial, const Out<T>& transform, const Out<T>& information,
              const Out<T>& figures, const Options& options) {
  return deliver(context, align::refine<T>(context, source, target, initial, transform, options),
                 information, figures);
}

/// `like` is a point of the cloud, for its kind and precision. Without a guess this is `rigid`.
template <Real T>
double onto_cloud(const Context& context, const In<T>& source, const In<T>& /*like*/,
                  const Cloud& cloud, const MaybeIn<double>& initial, const Out<T>& transform,
                  const Out<T>& information, const Out<T>& figures, const Options& options) {
  return deliver(context,
                 initial ? align::refine<T>(context, source, cloud, initial, transform, options)
                         : align::rigid<T>(context, source, cloud, transform, options),
                 information, figures);
}

template <Real T>
Description<T, Options> add_aligner(Table<T>& table, const char* title,
                                    const Signature& signature) {
  return add<Options>(table, title, signature)
      .option("sigma", &Options::sigma)
      .option("check", &Options::check);
}

}  // namespace

template <Real T>
void describe_align(Table<T>& table) {
  add_aligner(table, "align.rigid", align::kRigid).shapes(align::match_rigid).forward(rigid<T>);
  add_aligner(table, "align.refine", align::kRefine).shapes(align::match_refine).forward(refine<T>);
  add(table, "Cloud.build", align::kCloud)
      .shapes([](GivenShapes shapes, const NoOptions&) { return align::match_cloud(shapes); })
      .forward([](const Context& context, const In<T>& points) { return Cloud(context, points); });
  add_aligner(table, "Cloud.align",
              "source(n, 3), like(3), cloud(), initial?(4, 4) -> "
              "transform(4, 4), information(6, 6), figures(6)")
      .forward(onto_cloud<T>);
}

ZONO_DESCRIBE_BOTH(describe_align);

}  // namespace zono::ops
