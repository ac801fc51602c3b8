#pragma once

#include "operand.hpp"

namespace zono::bindings {

/// Where results are to lie, and of which kind: as `like`, or in NumPy if that is null.
struct Home {
  nb::handle kind;
  nb::object like;
  Device device;
  const ExchangeTable* exchange = nullptr;
};

/// One of a call's results: memory on the device that computes, and then an array at home.
class Result {
 public:
  Result(Shape shape, ops::Type type) : shape_(std::move(shape)), type_(type) {}

  void allocate(const Home& home, const Context& context);
  nb::object finish(const Home& home, const Context& context);

  double bytes() const;
  ops::Argument argument() const { return {true, type_, data_, shape_, {}}; }

 private:
  void* allocate_on_host();

  Shape shape_;
  ops::Type type_;
  void* data_ = nullptr;

  // The library's own array, or else NumPy's and, if a GPU computes, memory there.
  nb::object own_;
  nb::object on_host_;
  void* host_data_ = nullptr;
  Buffer on_gpu_;
};

}  // namespace zono::bindings
