#include "core/jinja/operators.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/jinja/budget.hpp"
#include "core/jinja/builtins.hpp"
#include "core/jinja/print.hpp"
#include "core/jinja/strings.hpp"

namespace apr::jinja {
namespace {

// A list or a tuple.
const Sequence* indexable(const Value& value) {
  const auto* sequence = value.get<Sequence>();
  return sequence && sequence->shape != Shape::generator ? sequence : nullptr;
}

int64_t integer_arithmetic(std::string_view op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (op == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == "**") {
    Budget::step(b);
    for (int64_t i = 0; i < b && !overflow; ++i) overflow = __builtin_mul_overflow(result, a, &result);
  } else if (a == std::numeric_limits<int64_t>::min() && b == -1) {
    overflow = true;
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);  // Python rounds down, C++ toward zero
    result = op == "//" ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
  }
  if (overflow) fault("an integer passes the limit of 64 bits");
  return result;
}

Value arithmetic(std::string_view op, const Value& a, const Value& b) {
  const double x = a.real();
  const double y = b.real();
  if (y == 0 && (op == "/" || op == "//" || op == "%")) fault("it divides by zero");
  if (a.is_whole() && b.is_whole() && op != "/" && !(op == "**" && y < 0)) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  if (op == "+") return x + y;
  if (op == "-") return x - y;
  if (op == "*") return x * y;
  if (op == "/") return x / y;
  if (op == "**") return std::pow(x, y);
  double rest = std::fmod(x, y);
  if (rest != 0 && (rest < 0) != (y < 0)) rest += y;
  return op == "%" ? rest : std::round((x - rest) / y);
}

Value concatenate(const Value& a, const Value& b) {
  Text text;
  print(a, text);
  print(b, text);
  return text;
}

Value add(const Value& a, const Value& b) {
  if (a.is<Text>()) {
    if (!b.is<Text>()) b.mismatch("a string");
    return a.is_markup() || b.is_markup() ? concatenate(escape_html(a), escape_html(b)).as_markup() : concatenate(a, b);
  }
  const Sequence* first = indexable(a);
  if (!first) return arithmetic("+", a, b);
  const Sequence* second = indexable(b);
  if (!second || second->shape != first->shape) b.mismatch("a list of the same kind");
  List items = first->items;
  items.insert(items.end(), second->items.begin(), second->items.end());
  return {std::move(items), first->shape};
}

Value repeat(const Value& what, int64_t times) {
  times = std::max<int64_t>(times, 0);
  Budget::step(times);
  if (what.is<Text>()) {
    Text text;
    for (int64_t i = 0; i < times; ++i) text.append(what.text());
    return text;
  }
  const Sequence* sequence = indexable(what);
  if (!sequence) what.mismatch("a number, a string or a list");
  Budget::build(sequence->items.size() * sizeof(Value) * 2, times);  // before the memory is taken
  List items;
  for (int64_t i = 0; i < times; ++i) items.insert(items.end(), sequence->items.begin(), sequence->items.end());
  return {std::move(items), sequence->shape};
}

bool contains(const Value& container, const Value& part) {
  if (container.is<Text>()) return search(container.text().view(), part.text().view()) != kNotFound;
  if (container.is<Dict>()) return find(container.dict(), part) != nullptr;
  const List items = iterate(container);
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return equal(item, part); });
}

Value loop_member(const Loop& loop, std::string_view name) {
  const List& items = loop.over->items;
  const size_t after = items.size() - loop.index - 1;
  if (name == "index0") return Value::count(loop.index);
  if (name == "index") return Value::count(loop.index + 1);
  if (name == "revindex0") return Value::count(after);
  if (name == "revindex") return Value::count(after + 1);
  if (name == "first") return loop.index == 0;
  if (name == "last") return after == 0;
  if (name == "length") return Value::count(items.size());
  if (name == "depth" || name == "depth0") return Value::count(name == "depth");
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && after > 0) return items[loop.index + 1];
  return {};
}

// Where a slice starts or stops in `size` items. Going backwards, -1 is before the first.
int64_t slice_bound(const Value& given, int64_t otherwise, int64_t size, bool backwards) {
  if (given.is_absent()) return otherwise;
  const int64_t index = given.integer() < 0 ? given.integer() + size : given.integer();
  return std::clamp<int64_t>(index, backwards ? -1 : 0, backwards ? size - 1 : size);
}

}  // namespace

Value apply_operator(std::string_view op, const Value& a, const Value& b) {
  if (op == "==" || op == "!=") return equal(a, b) == (op == "==");
  if (op == "<" || op == "<=") return less(a, b) || (op == "<=" && equal(a, b));
  if (op == ">" || op == ">=") return less(b, a) || (op == ">=" && equal(a, b));
  if (op == "in" || op == "not in") return contains(b, a) == (op == "in");
  if (op == "~") return concatenate(a, b);
  if (op == "+") return add(a, b);
  if (op == "*" && !a.is_number()) return repeat(a, b.integer());
  if (op == "*" && !b.is_number()) return repeat(b, a.integer());
  if (op == "%" && a.is<Text>()) refuse("string formatting operator", op);
  return arithmetic(op, a, b);
}

bool less(const Value& a, const Value& b) {
  Budget::step();
  if (a.is<Text>()) {
    Budget::scan(std::min(a.text().size(), b.text().size()));
    return a.text().view() < b.text().view();
  }
  if (const Sequence* x = indexable(a), *y = indexable(b); x && y) {
    const auto differ = std::mismatch(x->items.begin(), x->items.end(), y->items.begin(), y->items.end(), equal);
    return differ.second != y->items.end() && (differ.first == x->items.end() || less(*differ.first, *differ.second));
  }
  return a.is_whole() && b.is_whole() ? a.integer() < b.integer() : a.real() < b.real();
}

Value item_of(const Value& object, const Value& key) {
  if (object.is<Undefined>()) object.mismatch("a mapping or a list");
  const Dict* members = object.is<Namespace>() ? object.get<Namespace>()->members : object.get<Dict>();
  if (const Value* found = members ? find(*members, key) : nullptr) return *found;
  if (key.is<Text>()) {
    if (object.is<Loop>()) return loop_member(*object.get<Loop>(), key.text().view());
    return method_named(object, key.text().view()).value_or(Value());
  }
  if (!key.is_whole() || !(object.is<Text>() || indexable(object))) return {};
  const auto size = static_cast<int64_t>(length_of(object));
  const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return {};
  return object.is<Text>() ? slice_of(object, index, index + 1, {}) : indexable(object)->items[index];
}

Value attribute_of(const Value& object, const Value& name) {
  if (const std::optional<Value> method = method_named(object, name.text().view())) return *method;
  return item_of(object, name);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is<Text>() && !indexable(object)) object.mismatch("a string or a list");
  const auto size = static_cast<int64_t>(length_of(object));
  const int64_t stride = step.is_absent() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fault("a slice's step is zero");
  const bool backwards = stride < 0;
  const int64_t first = slice_bound(start, backwards ? size - 1 : 0, size, backwards);
  const int64_t end = slice_bound(stop, backwards ? -1 : size, size, backwards);
  const auto pick = [&](const List& all) {
    List picked;
    for (int64_t i = first; backwards ? i > end : i < end; i += stride) picked.push_back(all[i]);
    return picked;
  };

  if (const Sequence* sequence = indexable(object)) return {pick(sequence->items), sequence->shape};
  const Text& text = object.text();
  if (stride != 1) {
    List all = characters(text);
    all.resize(size, Text());  // they differ only if the text is not valid UTF-8
    return join(pick(all), Text());
  }
  return text.slice(offset_of_character(text.view(), first), offset_of_character(text.view(), std::max(first, end)));
}

List iterate(const Value& value) {
  if (value.is<Text>()) return characters(value.text());
  List items;
  if (value.is<Sequence>()) {
    items = value.get<Sequence>()->items;
  } else if (value.is<Dict>()) {
    for (const auto& entry : value.dict()) items.push_back(entry.first);
  } else if (!value.is<Undefined>()) {
    value.mismatch("something to iterate over");
  }
  Budget::step(items.size());
  return items;
}

List pairs_of(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict) pairs.emplace_back(List{key, value}, Shape::tuple);
  return pairs;
}

size_t length_of(const Value& value) {
  if (value.is<Text>()) return count_characters(value.text().view());
  if (value.is<Dict>()) return value.dict().size();
  if (const Sequence* sequence = indexable(value)) return sequence->items.size();
  if (!value.is<Undefined>()) value.mismatch("something with a length");
  return 0;
}

}  // namespace apr::jinja
