// Measures distances on a flat grid, on the GPU if there is one.

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <vector>
#include <zono/zono.hpp>

int main() try {
  const zono::Context context{.device = zono::devices().back()};
  zono::Array<float, 2> cost(context, {100, 100});
  zono::Array<std::int64_t, 2> sources(context, {1, 2});
  cost.upload(context, std::vector<float>(cost.size(), 2).data());
  sources.upload(context, std::vector<std::int64_t>{0, 0}.data());

  zono::Array<float, 2> distance(context, {100, 100});
  zono::geodesic::distance<float>(context, cost.view(), sources.view(), distance.view(),
                                  {.spacing = {0.5}});

  std::vector<float> result(distance.size());
  distance.download(context, result.data());
  std::cout << "The far corner is " << result.back() << " away.\n";
  return result.back() > 140 && result.back() < 143 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
