// The filters, tests, methods and functions that a template can call. Each refuses an unknown name.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/jinja/value.hpp"

namespace apr::jinja {

struct Arguments {
  List positional;
  std::vector<std::pair<std::string_view, Value>> named;

  // Puts each argument into the slot of its parameter, and leaves the other slots empty.
  void bind(std::span<const std::string_view> parameters, std::span<std::optional<Value>> slots) const;

  // One value for each parameter named; undefined where the call gave none.
  template <class... Names>
  std::array<Value, sizeof...(Names)> take(Names... names) const {
    const std::array<std::string_view, sizeof...(Names)> parameters{names...};
    std::array<std::optional<Value>, sizeof...(Names)> slots;
    bind(parameters, slots);
    return std::apply([](auto&... slot) { return std::array<Value, sizeof...(Names)>{slot.value_or(Value())...}; },
                      slots);
  }

  // Without the first `count` positional arguments.
  Arguments after(size_t count) const;
};

inline int64_t integer_or(const Value& value, int64_t otherwise) {
  return value.is_absent() ? otherwise : value.integer();
}

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

// What `object.name` is, if Python has a method of that name there.
std::optional<Value> method_named(const Value& object, std::string_view name);
Value call_method(const Value& object, std::string_view name, const Arguments& arguments);

bool is_function(std::string_view name);

// New namespaces are kept in `namespaces`.
Value call_function(std::string_view name, const Arguments& arguments, std::deque<Dict>& namespaces);

}  // namespace apr::jinja
