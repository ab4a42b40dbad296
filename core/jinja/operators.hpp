// What Python's operators do to values: arithmetic, comparison, lookup and iteration.
#pragma once

#include <string_view>

#include "core/jinja/value.hpp"

namespace apr::jinja {

// `op` is as the template spells it: "+", "//", "<=", "not in".
Value apply_operator(std::string_view op, const Value& a, const Value& b);

bool less(const Value& a, const Value& b);

// object[key], and object.name. They differ in what wins when a mapping has a key such as "items".
Value item_of(const Value& object, const Value& key);
Value attribute_of(const Value& object, const Value& name);

// object[start:stop:step]; any of the three may be absent.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

// What a loop visits: items, keys or characters.
List iterate(const Value& value);

// A mapping's (key, value) tuples.
List pairs_of(const Dict& dict);

size_t length_of(const Value& value);

}  // namespace apr::jinja
