#include "align/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {

template <Real T>
void describe_align(Table<T>& table) {
  add<align::Options>(table, "align.rigid", align::kRigid)
      .option("sigma", &align::Options::sigma)
      .shapes(align::match_rigid)
      .forward(align::rigid<T>);
}

ZONO_DESCRIBE_BOTH(describe_align);

}  // namespace zono::ops
